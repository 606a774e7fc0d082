"""Labelled overhead scenes at about 20 cm a pixel, drawn from a seed, for the demo and the tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from PIL import Image

from jsrdn.datasets.records import SPLITS
from jsrdn.rectangles import boxes_around, coco_outline, corners_of
from jsrdn.structures import Objects, xywh
from jsrdn.utils.files import write_json

FINE = 2  # drawn this much larger, then averaged, so that edges fall between pixels
ROAD_WIDTH = 36
BAY_WIDTH, DEPOT_BAY_WIDTH = 13.5, 17
LONGEST_BUS = 70
GROUNDS = [(92, 116, 68), (118, 126, 82), (140, 128, 100), (104, 122, 88)]
ROOFS = [(158, 84, 66), (112, 112, 118), (186, 182, 174), (74, 80, 92), (130, 96, 76)]
PAINTS = [(236, 236, 234), (192, 196, 200), (32, 34, 40), (168, 36, 34), (38, 68, 140), (206, 176, 60)]
GLASS = (34, 44, 56)
MARKING = (214, 214, 206)


def _rectangle(centre: np.ndarray, length: float, width: float, angle: float) -> np.ndarray:
    return corners_of(np.array([[*centre, length, width, angle]]))[0]


def _axes(angle: float) -> tuple[np.ndarray, np.ndarray]:
    return np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])


class _Scene:
    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng, self.size = rng, size
        side = size * FINE
        patches = sum(self._noise(cells, side) * depth for cells, depth in ((4, 11), (24, 6), (size // 2, 5)))
        self.canvas = np.clip(self._colour(GROUNDS) + patches, 0, 255).astype(np.uint8)
        self.sun = _axes(rng.uniform(0, 2 * np.pi))[0] * rng.uniform(0.5, 1.1)  # shadow for a unit of height
        self.asphalt = np.array([1.0, 1.0, 1.04]) * rng.uniform(84, 136)
        self.paved: list[shapely.Polygon] = []
        self.standing: list[shapely.Polygon] = []
        self.vehicles: list[np.ndarray] = []  # the corners of each
        self.long: list[bool] = []

    def _noise(self, cells: int, side: int) -> np.ndarray:
        coarse = self.rng.normal(size=(cells, cells, 1)) + 0.3 * self.rng.normal(size=(cells, cells, 3))
        return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)

    def _colour(self, palette: list[tuple[int, int, int]]) -> np.ndarray:
        return self.rng.choice(palette) + self.rng.normal(0, 7, 3)

    def _point(self) -> np.ndarray:
        return self.rng.uniform(0, self.size, 2)

    def _fill(self, corners: np.ndarray, colour: Any, target: np.ndarray | None = None) -> None:
        # OpenCV puts whole coordinates at pixel centres; `shift` keeps four bits of the fractions.
        points = np.round((corners * FINE - 0.5) * 16).astype(np.int32)
        canvas = self.canvas if target is None else target
        cv2.fillConvexPoly(canvas, points, np.clip(colour, 0, 255).tolist(), shift=4)

    def _shadow(self, corners: np.ndarray, height: float) -> None:
        outline = cv2.convexHull(np.vstack([corners, corners + self.sun * height]).astype(np.float32))[:, 0]
        (left, top), (right, bottom) = np.clip([outline.min(0) - 1, outline.max(0) + 2], 0, self.size).astype(
            int
        )
        area = self.canvas[top * FINE : bottom * FINE, left * FINE : right * FINE]
        if area.size:
            shaded = np.zeros(area.shape[:2], np.uint8)
            self._fill(outline - (left, top), [1], shaded)
            area[shaded > 0] = area[shaded > 0] * (0.52, 0.55, 0.62)

    def _claim(self, corners: np.ndarray, off_road: bool = False) -> bool:
        """Reserves the ground, if nothing stands on it yet."""
        footprint = shapely.Polygon(corners)
        if shapely.intersects(footprint, self.standing + (self.paved if off_road else [])).any():
            return False
        self.standing.append(footprint)
        return True

    def _pave(self, corners: np.ndarray) -> None:
        self._fill(corners, self.asphalt)
        self.paved.append(shapely.Polygon(corners))

    def road(self, angle: float) -> list[tuple[np.ndarray, float]]:
        """Returns places for moving cars."""
        centre, (along, across) = self._point(), _axes(angle)
        self._pave(_rectangle(centre, 3 * self.size, ROAD_WIDTH, angle))
        for step in np.arange(-1.5 * self.size, 1.5 * self.size, 30):
            self._fill(_rectangle(centre + along * step, 12, 0.6, angle), MARKING)
        return [
            (centre + along * step + across * side * ROAD_WIDTH / 4, angle + (side < 0) * np.pi)
            for side in (-1, 1)
            for step in self.rng.uniform(-self.size, self.size, self.size // 50)
        ]

    def car_park(self, angle: float) -> list[tuple[np.ndarray, float]]:
        """Returns the bays that are taken."""
        bays, centre, (along, across) = int(self.rng.integers(5, 11)), self._point(), _axes(angle)
        lot = _rectangle(centre, bays * BAY_WIDTH + 8, 84, angle)
        if shapely.intersects(shapely.Polygon(lot), self.paved).any():
            return []
        self._pave(lot)
        taken = []
        for side in (-1, 1):
            for bay in np.arange(bays) - (bays - 1) / 2:
                place = centre + along * bay * BAY_WIDTH + across * side * 27
                self._fill(_rectangle(place + along * BAY_WIDTH / 2, 0.4, 25, angle), MARKING)
                if self.rng.random() < 0.6:
                    taken.append((place + self.rng.normal(0, 0.6, 2), angle + side * np.pi / 2))
        return taken

    def car(self, centre: np.ndarray, angle: float) -> None:
        length, width = self.rng.uniform(20, 26), self.rng.uniform(8.5, 10)
        angle += self.rng.normal(0, 0.03)
        body = _rectangle(centre, length, width, angle)
        if not self._park(body, long=False):
            return
        paint, along = self._colour(PAINTS), _axes(angle)[0]
        self._shadow(body, 3)
        self._fill(body, paint)
        self._fill(_rectangle(centre - along * 0.06 * length, 0.6 * length, 0.78 * width, angle), GLASS)
        self._fill(_rectangle(centre - along * 0.1 * length, 0.32 * length, 0.72 * width, angle), paint + 12)

    def depot(self, angle: float) -> None:
        """A row of buses or lorries of one length."""
        length, bays = self.rng.uniform(45, 110), int(self.rng.integers(2, 7))
        centre, across = self.rng.uniform(0.2, 0.8, 2) * self.size, _axes(angle)[1]
        yard = _rectangle(centre, length + 24, bays * DEPOT_BAY_WIDTH + 16, angle)
        if not shapely.intersects(shapely.Polygon(yard), self.paved).any():
            self._pave(yard)
            for bay in np.arange(bays) - (bays - 1) / 2:
                self.long_vehicle(centre + across * bay * DEPOT_BAY_WIDTH, angle, length)

    def long_vehicle(self, centre: np.ndarray, angle: float, length: float) -> None:
        """A bus with hatches in its roof, or a lorry with a cab before its load."""
        width, along = self.rng.uniform(12, 13), _axes(angle)[0]
        if not self._park(body := _rectangle(centre, length, width, angle), long=True):
            return
        front, paint = centre + along * length / 2, self._colour(PAINTS)
        self._shadow(body, 7)
        self._fill(body, paint)
        if length < LONGEST_BUS and self.rng.random() < 0.5:
            self._fill(_rectangle(front - along * 1.5, 2, 0.9 * width, angle), GLASS)
            for place in (-0.3, 0, 0.25):
                hatch = _rectangle(centre + along * place * length, self.rng.uniform(4, 10), width / 2, angle)
                self._fill(hatch, paint * 0.8 + 20)
        else:
            self._fill(_rectangle(front - along * 3, 2.5, 0.85 * width, angle), GLASS)
            self._fill(_rectangle(front - along * 12, 2, width, angle), self.asphalt / 2)
            load = _rectangle(centre - along * 6.5, length - 13, width, angle)
            self._fill(load, self._colour(PAINTS[:2] * 2 + PAINTS[3:]))

    def _park(self, body: np.ndarray, long: bool) -> bool:
        if body.min() < 0 or body.max() > self.size or not self._claim(body):
            return False
        self.vehicles.append(body)
        self.long.append(long)
        return True

    def house(self, angle: float) -> None:
        centre, length, width = self._point(), self.rng.uniform(45, 90), self.rng.uniform(32, 50)
        walls = _rectangle(centre, length, width, angle)
        if self._claim(_rectangle(centre, length + 8, width + 8, angle), off_road=True):
            roof, (along, across) = self._colour(ROOFS), _axes(angle)
            self._shadow(walls, 12)
            self._fill(walls, roof)
            self._fill(_rectangle(centre + across * width / 4, length, width / 2, angle), roof * 0.78)
            # A skylight or a solar panel, about as large as a car.
            panel = centre + along * self.rng.uniform(-10, 10) - across * width / 4
            self._fill(_rectangle(panel, self.rng.uniform(8, 22), 8, angle), self._colour([GLASS, MARKING]))

    def clutter(self) -> None:
        """A skip, a shed or a container: a car's size and colours, with no windows."""
        size = self.rng.uniform(12, 28), self.rng.uniform(8, 14)
        corners = _rectangle(self._point(), *size, self.rng.uniform(0, np.pi))
        if self._claim(corners):
            self._shadow(corners, 4)
            self._fill(corners, self._colour(ROOFS + PAINTS))

    def tree(self) -> None:
        centre, radius = self._point(), self.rng.uniform(7, 17)
        circle = np.array([_axes(angle)[0] for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False)])
        if self._claim(centre + circle * radius, off_road=True):
            leaves = self._colour([(50, 82, 44), (70, 96, 48)])
            self._shadow(centre + circle * radius * 0.9, 10)
            self._fill(centre + circle * radius * 0.85, leaves * 0.8)
            for _ in range(18):
                offset = _axes(self.rng.uniform(0, 2 * np.pi))[0] * radius * self.rng.uniform(0.1, 0.75)
                light = 1 - 0.35 * (offset @ self.sun) / radius + self.rng.normal(0, 0.08)
                self._fill(centre + offset + circle * radius * 0.25, leaves * light)

    def photograph(self) -> np.ndarray:
        image = cv2.resize(self.canvas, (self.size, self.size), interpolation=cv2.INTER_AREA)
        exposed = image * self.rng.uniform(0.85, 1.15) + self.rng.normal(0, 1.5, image.shape)
        return np.clip(exposed.round(), 0, 255).astype(np.uint8)


def draw_scene(rng: np.random.Generator, size: int = 320, long: bool = False) -> tuple[np.ndarray, Objects]:
    """An RGB picture, and its cars. With `long` it has lorries and buses of 9–22 m too."""
    scene, grid = _Scene(rng, size), rng.uniform(0, np.pi)
    density = (size / 320) ** 2
    places = scene.road(grid) + scene.road(grid + np.pi / 2 + rng.normal(0, 0.15))
    if long:
        for place in places[::4]:
            scene.long_vehicle(*place, rng.uniform(45, 110))
        for _ in range(round(3 * density)):
            scene.depot(rng.uniform(0, 2 * np.pi))
    for _ in range(round(5 * density)):
        places += scene.car_park(grid + rng.integers(2) * np.pi / 2)
    for place in places:
        scene.car(*place)
    for _ in range(round(16 * density)):
        scene.house(grid + rng.integers(2) * np.pi / 2)
    for _ in range(round(10 * density)):
        scene.clutter()
    for _ in range(round(60 * density)):
        scene.tree()
    corners = np.reshape(scene.vehicles, (-1, 4, 2))
    return scene.photograph(), Objects.of(boxes_around(corners), long=scene.long, corners=corners)


def with_sea(picture: np.ndarray, vehicles: Objects, rng: np.random.Generator) -> tuple[np.ndarray, Objects]:
    """Waves over the lower part of a scene. Their crests and troughs are as large as cars."""
    shore, boxes = len(picture) // 3, vehicles.boxes
    while (cut := (boxes[:, 1] < shore) & (shore < boxes[:, 3])).any():
        shore = int(np.ceil(boxes[cut, 3].max()))
    across, down = rng.uniform(2, 9, 2)
    waves = cv2.GaussianBlur(rng.normal(size=picture.shape), (0, 0), across, sigmaY=down)
    waves = waves + rng.uniform(0, 3) * waves[..., :1]  # mostly brightness, with some colour
    water = rng.uniform((15, 30, 35), (50, 75, 85)) + rng.uniform(3, 12) * waves / waves.std()
    coast = np.vstack([picture[:shore], water[shore:].clip(0, 255).astype(np.uint8)])
    return coast, vehicles[boxes[:, 3] <= shore]


def write_scenes(
    folder: Path, counts: Mapping[str, int], size: int = 320, seed: int = 0, seas: int = 0, long: bool = False
) -> None:
    """Writes a COCO data set with `counts[split]` scenes in each split. The first `seas` have a coast."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for split, count in counts.items():
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number in range(1, count + 1):
            rng = np.random.default_rng([seed, SPLITS.index(split), number])
            picture, vehicles = draw_scene(rng, size, long)
            if number <= seas:
                picture, vehicles = with_sea(picture, vehicles, rng)
            name = f"images/{split}_{number:03d}.png"
            Image.fromarray(picture).save(folder / name)
            images.append({"id": number, "file_name": name, "width": size, "height": size})
            for box, corners, is_long in zip(
                map(xywh, vehicles.boxes), vehicles.corners, vehicles.long, strict=True
            ):
                own = {"id": len(annotations) + 1, "image_id": number, "category_id": 1, "iscrowd": 0}
                shape = {"bbox": box, "area": box[2] * box[3]} | coco_outline(corners)
                annotations.append(own | shape | {"long": bool(is_long)})
        content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "vehicle"}]}
        write_json(folder / f"{split}.json", {"info": {}} | content)
