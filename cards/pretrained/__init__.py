"""The packaged checkpoints. Each directory has a model card, and make.sh regenerates all of them."""

from pathlib import Path

from zoo.registry import Part, Weights, hookimpl

ROOT_PATH = Path(__file__).parent
LGDAF_IP = Weights(ROOT_PATH / "lgdaf-ip", "bd0e5a9601f457586cf8671d07ad168bc269722cc624a028a116ce0705dc981f")
LIEGROUP_UCM = Weights(ROOT_PATH / "liegroup-ucm", "10393875cdc3daab85cea8211d274b79bdedf6b703ddaa4e2ac8439045d71bad")


@hookimpl
def zoo_parts() -> list[Part]:
    return [
        Part("weights", "lgdaf/ip", f"{__name__}:LGDAF_IP", "Indian Pines' 16 classes, from 15 pixels of each"),
        Part("weights", "liegroup/ucm", f"{__name__}:LIEGROUP_UCM", "Eight classes of UC Merced, adapted to AID"),
    ]
