"""The file names in a run directory, and the prefix that marks a location as a Hub repository."""

HUB_PREFIX = "hf-hub:"

CONFIG_FILE, WEIGHTS_FILE, CARD_FILE, SPLIT_FILE = "config.json", "model.safetensors", "README.md", "split.json"

CHECKPOINT_FILES = (CONFIG_FILE, WEIGHTS_FILE, CARD_FILE, SPLIT_FILE)
REPORT_FILES = ("metrics.json", "report.html")
INPUTS_FILE = "inputs.json"
SUGGESTIONS_STEM = "suggestions"
RESULT_FILES = {
    "pixels": ("map.tif", "map.png", "confidence.tif"),
    "images": ("predictions.csv", INPUTS_FILE),
}
RUN_FILES = (*CHECKPOINT_FILES, *REPORT_FILES, *RESULT_FILES["images"], *RESULT_FILES["pixels"])
