"""Opens a scene's cube: a file, an array, a product, a directory, or a stack of these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import cast

from zoo.core.errors import ZooError
from zoo.core.io.band_selection import select_bands
from zoo.core.io.cubes import create_cube, find_wavelengths
from zoo.core.io.format_1 import uses_format_1_rules
from zoo.core.io.formats import FileContents, is_raster_directory, open_contents
from zoo.core.io.layout import (
    Layout,
    find_cube_layouts,
    list_cube_layouts,
    prefer_layouts,
    resolve_layout,
)
from zoo.core.io.location import get_file_identity, resolve_path
from zoo.core.io.masks import apply_mask
from zoo.core.io.mosaic import mosaic_cubes
from zoo.core.io.products import open_product
from zoo.core.io.stack import Member, stack_cubes
from zoo.core.io.stack_directory import open_directory
from zoo.core.io.stack_variables import (
    find_band_variables,
    find_complementary_cubes,
    is_ancillary_layer,
    stack_variables,
)
from zoo.core.pixels.scene import Scene
from zoo.core.raster.cube import ArrayOrPath, Cube


@dataclass(frozen=True)
class LayoutConstraint:
    """What a scene's labels imply about its cube's layout."""

    is_preferred: Callable[[Layout], bool] = lambda _: True
    check_layouts: Callable[[list[Layout]], None] = lambda _: None
    """Raises if no layout fits the labels. It does not apply to a stack's members, which may be resampled."""


@dataclass
class CubeOpener:
    """Opens one scene. Labels and a trained model help to resolve the variable and the axis order."""

    expected_band_count: int | None = None
    constraint: LayoutConstraint = field(default_factory=LayoutConstraint)
    label_sources: Sequence[object] = ()
    is_flipped: bool = field(default=False, init=False)
    """Whether the rows of an opened variable were reversed to put north at the top."""
    inferred_layouts: list[Layout] = field(default_factory=list, init=False)
    """The opened layouts whose axis order neither the file nor the user specified."""

    def open_cube(self, scene: Scene, is_member: bool = False) -> Cube:
        """Returns the cube of `scene`, with its `wavelengths`, `bands`, `mask` and `name` applied."""
        cube = self._open_members(scene) if scene.members else self._open_source(scene, is_member)
        cube = replace(
            cube, name=scene.name or cube.name, flagged_bands=() if scene.keep_bad_bands else cube.flagged_bands
        )
        selected_cube = select_bands(cube, scene.band_list) if scene.band_list else cube
        if scene.wavelengths is not None:
            wavelengths = tuple(None if value is None else float(value) for value in scene.wavelengths)
            if len(wavelengths) == selected_cube.shape[2]:
                selected_cube = replace(selected_cube, wavelengths=wavelengths)
            elif len(wavelengths) == cube.shape[2]:
                selected_cube = select_bands(replace(cube, wavelengths=wavelengths), scene.band_list)
            else:
                raise ZooError(
                    f"{len(wavelengths)} wavelengths were given, but {cube.name} has {cube.shape[2]} bands. "
                    "Pass one per band."
                )
        return selected_cube if scene.mask is None else apply_mask(selected_cube, scene.mask)

    def _open_members(self, scene: Scene) -> Cube:
        members = []
        for member in scene.members:
            nodata = scene.nodata if member.nodata is None else member.nodata
            cube = self.open_cube(replace(member, nodata=nodata, axes=member.axes or scene.axes), is_member=True)
            location = resolve_path(member.cube) if isinstance(member.cube, str | PathLike) else None
            members.append(Member.from_file(cube, *location) if location else Member(cube))
        names = [member.cube.name for member in members]
        name = " + ".join(names) if len(names) < 4 else f"{names[0]} + {len(names) - 1} others"
        if scene.mosaic and len(members) > 1:
            return mosaic_cubes([member.cube for member in members], name, scene.nodata is None, scene.check_values)
        return stack_cubes(members, name)

    def _open_source(self, scene: Scene, is_member: bool) -> Cube:
        if isinstance(scene.cube, str | PathLike):
            path, selector = resolve_path(scene.cube)
            if cubes := open_product(path, selector):
                notes = [f"nodata was not applied to {path.name}, whose product format defines its no-data."]
                members = [Member(cube, path) for cube in cubes]
                return stack_cubes(members, path.name, notes if scene.nodata is not None else [])
            if path.is_dir() and not is_raster_directory(path):
                sources = [source for source in (*self.label_sources, scene.mask) if isinstance(source, str | PathLike)]
                return open_directory(
                    path,
                    lambda file_path: self._open_source(Scene(file_path, axes=scene.axes, nodata=scene.nodata), True),
                    set(map(get_file_identity, sources)),
                )
        return self._open_contents(open_contents(cast("ArrayOrPath", scene.cube)), scene, is_member)

    def _open_contents(self, contents: FileContents, scene: Scene, is_member: bool) -> Cube:
        expected_band_count = None if is_member or scene.bands is not None else self.expected_band_count
        if stacked_layouts := self._find_stacked_layouts(contents, scene, expected_band_count):
            cubes = {layout: self._create_cube(contents, layout, scene) for layout in stacked_layouts}
            return stack_variables(contents, cubes)
        all_layouts = list_cube_layouts(contents, scene.axes, allows_single_band=is_member)
        if not is_member:
            self.constraint.check_layouts(all_layouts)
        layouts = prefer_layouts(all_layouts, self.constraint.is_preferred)
        layouts = prefer_layouts(layouts, lambda item: uses_format_1_rules() or not is_ancillary_layer(item))
        layouts = prefer_layouts(layouts, lambda item: item.shape[2] == expected_band_count)

        def has_wavelengths(layout: Layout) -> bool:
            wavelengths = find_wavelengths(contents, layout) if scene.wavelengths is None else scene.wavelengths
            return wavelengths is not None and len(wavelengths) == layout.shape[2]

        layout = resolve_layout(prefer_layouts(layouts, has_wavelengths), contents.name, "cube")
        if len(all_layouts) > 1 and layout.axis_order and not scene.axes:
            self.inferred_layouts.append(layout)
        return self._create_cube(contents, layout, scene)

    def _find_stacked_layouts(
        self, contents: FileContents, scene: Scene, expected_band_count: int | None
    ) -> list[Layout]:
        """Returns the variables of `contents` to stack, or an empty list if the scene is a single variable."""
        if len(contents.candidates) < 2:
            return []
        label_names = self._list_selected_variables(scene)
        contents = replace(contents, candidates=[item for item in contents.candidates if item.name not in label_names])
        layouts = find_cube_layouts(contents, scene.axes)
        if layouts and uses_format_1_rules():
            return []
        if band_layouts := find_band_variables(contents, layouts):
            return band_layouts
        layouts = prefer_layouts(layouts, self.constraint.is_preferred)
        is_one_expected = any(layout.shape[2] == expected_band_count for layout in layouts)
        return [] if is_one_expected else find_complementary_cubes(layouts)

    def _list_selected_variables(self, scene: Scene) -> list[str]:
        """Returns the names of the variables in the file of `scene` that are its labels or its mask."""
        if not isinstance(scene.cube, str | PathLike):
            return []
        return [
            (resolve_path(source)[1] or "").lstrip("/")
            for source in (*self.label_sources, scene.mask)
            if isinstance(source, str | PathLike) and get_file_identity(source) == get_file_identity(scene.cube)
        ]

    def _create_cube(self, contents: FileContents, layout: Layout, scene: Scene) -> Cube:
        variable = layout.variable
        self.is_flipped |= variable.is_flipped
        if scene.nodata is not None:
            layout = replace(layout, variable=replace(variable, nodata=(*variable.nodata, float(scene.nodata))))
        return replace(create_cube(layout, contents.name), wavelengths=find_wavelengths(contents, layout))
