"""What the three tasks look like. Nothing here knows their rules or the layout of their state."""

import cmath
import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from sdm_gym.envs.canvas import HEIGHT, Canvas, Frame, Point

PAPER, GRID, FAINT, INK = "#fbfaf7", "#e4e2db", "#77756f", "#22252a"
BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#00875f"  # told apart with any colour vision


def mountain_car(position: float, velocity: float, wall: float, goal: float) -> Frame:
    def road(x: float) -> complex:
        return complex(x, 0.42 * math.sin(3 * x))

    canvas = Canvas(((wall + goal) / 2, 0.06), 250, PAPER)
    ground = _points(map(road, np.linspace(canvas.left, canvas.right, 100)))
    canvas.polygon([*ground, (canvas.right, canvas.bottom), (canvas.left, canvas.bottom)], GRID)
    canvas.line(ground, FAINT, 2)
    canvas.line(_points(road(wall - 0.055) + z for z in (0, 0.28j)), FAINT, 6)
    canvas.polygon(_points(road(goal) + z for z in (0.2j, 0.08 + 0.165j, 0.13j)), GREEN)
    canvas.line(_points(road(goal) + z for z in (0, 0.2j)), INK, 2)

    slope = road(position + 1e-3) - road(position)
    place, unit = road(position), 0.01 * slope / abs(slope)
    body = (-7 + 2j, 7 + 2j, 7 + 5j, 4 + 6j, 2 + 9j, -4 + 9j, -5 + 6j, -7 + 6j)
    canvas.polygon(_points(place + unit * z for z in body), BLUE)
    for wheel in _points(place + unit * z for z in (-4 + 2j, 4 + 2j)):
        canvas.circle(wheel, 0.02, INK)
    canvas.caption(f"position {position:+.2f}    velocity {velocity:+.3f}", INK)
    return canvas.frame()


def hunter_prey(
    prey: Point, hunters: Sequence[complex], killed: Sequence[complex], reach: float, captured: bool
) -> Frame:
    """The view follows the prey, so hunters are placed relative to it. The grid is the ground."""
    canvas = Canvas((0, 0), 4, PAPER)
    _grid(canvas, 10, origin=(-prey[0], -prey[1]))
    canvas.circle((0, 0), reach, "#f5c9a8" if captured else "#d5e8f4")
    canvas.circle((0, 0), reach, ORANGE if captured else BLUE, width=1.5)
    size = 1.3
    for x, y in _points(hunters):
        beyond = max(abs(x) / (canvas.right - size), abs(y) / (canvas.top - size))
        if beyond > 1:  # out of view: a ring at the edge shows its direction
            canvas.circle((x / beyond, y / beyond), size, ORANGE, width=1.5)
        else:
            canvas.circle((x, y), size, ORANGE)
    canvas.circle((0, 0), 0.8 * size, BLUE)
    for place in killed:
        for arm in (size * (1 + 1j), size * (1 - 1j)):
            canvas.line(_points([place - arm, place + arm]), INK, 4)
    canvas.caption(f"hunters alive: {len(hunters)}", ORANGE)
    canvas.caption("prey and capture circle", BLUE, "bottomleft")
    canvas.caption("grid: 10 units", FAINT, "bottomright")
    if captured or killed:
        canvas.caption("prey captured" if captured else "hunter killed", INK, "topright")
    return canvas.frame()


def swimmer(angles: Sequence[float], trail: Sequence[Point], seconds: float) -> Frame:
    """`trail` is the path of the centre of mass. The view moves when the swimmer nears its edge."""
    x, y = trail[-1]
    span = len(angles) + 3.0  # the height of the view
    centre = (min(max(0.4 * span, x - 0.45 * span), x + 0.45 * span), min(max(0, y - 1), y + 1))
    canvas = Canvas(centre, HEIGHT / span, "#f1f7fb")
    spacing = math.ceil(span / 8)
    _grid(canvas, spacing, colour="#d5e3ec")
    canvas.line([(0, canvas.bottom), (0, canvas.top)], "#9db6c6", 2)
    for mark in _multiples(spacing, canvas.left + span / 30, canvas.right - span / 30):
        canvas.text(f"{mark:g}", (mark, canvas.bottom + span / 80), FAINT, "midbottom")
    canvas.line(trail, ORANGE, 2)

    joints = np.array([0, *accumulate(cmath.rect(1, angle) for angle in angles)])
    joints += complex(x, y) - np.mean(joints[:-1] + joints[1:]) / 2
    for tail, head in pairwise(joints):
        side = 0.06j * (head - tail)
        canvas.polygon(_points([tail + side, head + side, head - side, tail - side]), BLUE)
    for joint in _points(joints[[0, -1]]):
        canvas.circle(joint, 0.06, BLUE)
    for joint in _points(joints[1:-1]):
        canvas.circle(joint, 0.1, INK)
    canvas.circle((x, y), 0.06, ORANGE)
    canvas.caption(f"distance {x:.2f} link lengths", INK)
    canvas.caption(f"time {seconds:.2f} s", INK, "topright")
    return canvas.frame()


def _grid(canvas: Canvas, spacing: float, origin: Point = (0, 0), colour: str = GRID) -> None:
    for x in _multiples(spacing, canvas.left, canvas.right, origin[0]):
        canvas.line([(x, canvas.bottom), (x, canvas.top)], colour)
    for y in _multiples(spacing, canvas.bottom, canvas.top, origin[1]):
        canvas.line([(canvas.left, y), (canvas.right, y)], colour)


def _multiples(spacing: float, low: float, high: float, origin: float = 0) -> list[float]:
    first, last = math.ceil((low - origin) / spacing), math.floor((high - origin) / spacing)
    return [origin + spacing * count for count in range(first, last + 1)]


def _points(places: Iterable[complex]) -> list[Point]:
    return [(float(place.real), float(place.imag)) for place in places]
