import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.uncertainty import tiles
from a2e2_mm.uncertainty.copies import THUMBNAIL_SIDE, KnownImages, signature

TILING = tiles.Tiling((200, 120), 40, (150, 250))


@given(st.integers(1, 900), st.integers(251, 900))
def test_tiles_cover_the_scene_and_their_cores_share_it_out(width, height):
    windows = TILING.windows((width, height))
    assert windows[0, 0, :2].tolist() == [0, 0] and windows[-1, -1, 2:].tolist() == [width, height]
    assert (windows[:, :-1, 2] - windows[:, 1:, 0] >= 39).all()
    assert (windows[:-1, :, 3] - windows[1:, :, 1] >= 39).all()
    assert (windows[..., 2:] - windows[..., :2] == (min(width, 200), 120)).all()
    cores = tiles.cores(windows)
    assert (cores[..., 2:] - cores[..., :2]).prod(axis=2).sum() == pytest.approx(width * height)


def test_only_images_larger_than_the_validation_images_are_cut():
    sizes, corners = np.array([[640, 400], [640, 480], [500, 640]]), np.ones((1, 4, 2))
    tiling = tiles.Tiling.like(sizes, corners)
    assert tiling.tile == (640, 480)
    assert [tiling.cuts(s) for s in ((480, 640), (700, 520), (2048, 300))] == [False, False, True]
    assert not tiles.Tiling.like(sizes, corners, 0).cuts((20_000, 20_000))
    assert tiles.Tiling.like(sizes, corners, 256).windows((640, 256)).shape == (1, 3, 4)


@pytest.mark.parametrize("seed", range(5))
def test_each_object_is_found_once_whatever_the_seams_cut(seed):
    """The detector sees what lies in its tile, a little off. Some objects exceed the overlap."""
    rng, size = np.random.default_rng(seed), (900, 700)
    centres = np.stack(np.meshgrid(range(50, 900, 80), range(50, 700, 85)), 2).reshape(-1, 2)
    centres, sides = centres + rng.uniform(-8, 8, centres.shape), rng.uniform(10, 60, centres.shape)
    windows, parts = TILING.windows(size), []
    for window, core in zip(windows.reshape(-1, 4), tiles.cores(windows).reshape(-1, 4)):
        low = np.maximum(centres - sides / 2 + rng.uniform(-1, 1, sides.shape), window[:2])
        high = np.minimum(centres + sides / 2 + rng.uniform(-1, 1, sides.shape), window[2:])
        box = np.column_stack([(low + high) / 2, high - low, np.zeros(len(low))])
        rows = np.flatnonzero((high > low).all(axis=1) & tiles.centred_in(box, core, tiles.JITTER))
        parts.append((box[rows], rows, np.tile(window, (len(rows), 1))))
    box, which, window = map(np.concatenate, zip(*parts))
    kept = tiles.without_repeats(box, which % 3, rng.uniform(0.6, 1, len(box)), window, size)
    assert len(box) > len(centres) and sorted(which[kept]) == list(range(len(centres)))
    small = kept[(sides[which[kept]] < 36).all(axis=1)]
    assert np.abs(box[small, 2:4] - sides[which[small]]).max() <= 4


@pytest.mark.parametrize("box", [[1, 2, 5, 9], [3, 4, 5, 2, 0.3], [0, 0, 4, 1, 5, 5, 1, 4]])
def test_every_kind_of_box_moves_with_its_tile(box):
    box = np.array([box], float)
    moved = tiles.moved(box, np.array([100, 30, 300, 150]))
    assert to_corners(moved) - to_corners(box) == pytest.approx(np.tile([100, 30], (1, 4, 1)))


def test_copies_are_known_and_other_boats_on_the_same_sea_are_not():
    def sea(x, y):
        picture = Image.new("L", (256, 256), 40)
        picture.paste(230, (x, y, x + 20, y + 8))
        return picture

    def of(*pictures):
        small = (
            p.convert("F").resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX) for p in pictures
        )
        return np.array([signature(np.array(picture)) for picture in small])

    first, content = sea(30, 50), io.BytesIO()
    first.save(content, "JPEG", quality=80)
    copies = Image.open(content), first.resize((128, 128), Image.Resampling.BOX), first.rotate(90)
    known = KnownImages(of(first, sea(100, 100)))
    assert known.hold(of(*copies)).all() and not known.hold(of(sea(36, 50), sea(200, 9))).any()
