"""Input size limits, which are checked before memory is allocated. Each is well above realistic sizes."""

from zoo.core.errors import ZooError

MAX_BANDS = 4096
MAX_CLASSES = 1000
MAX_SCENE_PIXELS = 1_000_000_000
MAX_LABELLED_PIXELS = 20_000_000
MAX_IMAGE_PIXELS = 64_000_000
MAX_IMAGE_BYTES = 1_000_000_000
MAX_IMAGES = 500_000
MAX_CONFIG_BYTES = 4_000_000
MAX_COLOUR_TABLE_BYTES = 16_000_000
MAX_FULL_READ_VALUES = 2_000_000_000  # For formats that do not support windowed reads.


def check_limit(count: int, limit: int, description: str, remedy: str) -> None:
    """Raises a `ZooError` that starts with `description` and ends with `remedy` if `count` exceeds `limit`."""
    if count > limit:
        raise ZooError(f"{description}: {count:,} is over the limit of {limit:,}. {remedy}")
