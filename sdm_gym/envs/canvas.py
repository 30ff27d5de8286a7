"""Pictures and a window, on pygame. Only the window needs a display."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sdm_gym.extras import require

Frame = NDArray[np.uint8]
Point = tuple[float, float]

WIDTH, HEIGHT = 480, 320
_OVERSAMPLING = 2  # draw large and shrink, for smooth edges


class Canvas:
    """Draws in a task's own units, with y up. Widths of lines are in pixels."""

    def __init__(self, centre: Point, pixels_per_unit: float, background: str) -> None:
        self._pygame = require("pygame", "render")
        self._pygame.font.init()
        self._font = self._pygame.font.Font(None, 22 * _OVERSAMPLING)
        self._surface = self._pygame.Surface((WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING), 0, 32)
        self._surface.fill(background)
        self._scale = pixels_per_unit * _OVERSAMPLING
        x, y = centre
        half_width, half_height = WIDTH / 2 / pixels_per_unit, HEIGHT / 2 / pixels_per_unit
        self.left, self.right = x - half_width, x + half_width
        self.bottom, self.top = y - half_height, y + half_height

    def line(self, points: Iterable[Point], colour: str, width: float = 1) -> None:
        pixels = list(map(self._pixel, points))
        if len(pixels) > 1:
            self._pygame.draw.lines(
                self._surface, colour, False, pixels, round(width * _OVERSAMPLING)
            )

    def polygon(self, points: Iterable[Point], colour: str) -> None:
        self._pygame.draw.polygon(self._surface, colour, list(map(self._pixel, points)))

    def circle(self, centre: Point, radius: float, colour: str, width: float = 0) -> None:
        """A disc, or a ring if `width` is given."""
        self._pygame.draw.circle(
            self._surface,
            colour,
            self._pixel(centre),
            radius * self._scale,
            round(width * _OVERSAMPLING),
        )

    def text(self, words: str, at: Point, colour: str, anchor: str = "center") -> None:
        """`anchor` names the point of the text's rectangle that lies at `at`."""
        image = self._font.render(words, True, colour)
        box = image.get_rect(**{anchor: self._pixel(at)})
        self._surface.blit(image, box)

    def caption(self, words: str, colour: str, corner: str = "topleft") -> None:
        """Text in one of the corners: "topleft", "bottomright" and so on."""
        image = self._font.render(words, True, colour)
        inside = self._surface.get_rect().inflate(-16 * _OVERSAMPLING, -16 * _OVERSAMPLING)
        self._surface.blit(image, image.get_rect(**{corner: getattr(inside, corner)}))

    def frame(self) -> Frame:
        small = self._pygame.transform.smoothscale(self._surface, (WIDTH, HEIGHT))
        pixels = bytearray(self._pygame.image.tobytes(small, "RGB"))
        return np.frombuffer(pixels, np.uint8).reshape(HEIGHT, WIDTH, 3)

    def _pixel(self, point: Point) -> Point:
        return (point[0] - self.left) * self._scale, (self.top - point[1]) * self._scale


class Window:
    """Shows frames, no faster than `fps`."""

    def __init__(self, title: str, fps: float) -> None:
        self._pygame = require("pygame", "render")
        self._title, self._fps, self._clock = title, fps, self._pygame.time.Clock()

    def show(self, frame: Frame) -> None:
        display, image = (
            self._pygame.display,
            self._pygame.surfarray.make_surface(frame.swapaxes(0, 1)),
        )
        screen = display.get_surface()  # pygame has one window, which another env may have closed
        if screen is None or screen.get_size() != image.get_size():
            display.init()
            display.set_caption(self._title)
            screen = display.set_mode(image.get_size())
        screen.blit(image, (0, 0))
        self._pygame.event.pump()
        display.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        self._pygame.display.quit()
