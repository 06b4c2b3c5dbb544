import os
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from battle_pairs_env import Game, battle_pairs_v0, gym_env, record_game
from battle_pairs_env.actions import DRAW_EXTRA, EYE, PICK_UP_EARLY
from battle_pairs_env.render.card_shapes import CARD_MARGIN, GOLD
from battle_pairs_env.render.modes import render_game
from battle_pairs_env.render.picture import Picture
from battle_pairs_env.render.shapes import Group, Label, measure_text_width
from battle_pairs_env.render.table_html import render_html
from battle_pairs_env.render.table_shapes import HEIGHT, WIDTH, draw_table
from battle_pairs_env.render.table_view import make_table_view

SVG_NS = "{http://www.w3.org/2000/svg}"


def get_labels(picture):
    return [text.text for text in ElementTree.fromstring(picture.svg()).findall(f"{SVG_NS}text")]


def get_face_up_ranks(picture):
    """Return the sorted ranks of the face-up cards."""
    root = ElementTree.fromstring(picture.svg())
    ranks = {
        f"#{group.get('id')}": group.findtext(f"{SVG_NS}text") for group in root.iter(f"{SVG_NS}g")
    }
    used_ranks = (ranks[use.get("href")] for use in root.iter(f"{SVG_NS}use"))
    return sorted(rank.replace("10", "T") for rank in used_ranks if rank)


def draw_extra_if_legal(observation):
    mask = observation["action_mask"]
    return DRAW_EXTRA if mask[DRAW_EXTRA] else mask.argmax()


GAME_CONFIGS = {
    "two": ("random", {}),
    "three": ("random", {"variant": "house", "num_players": 3}),
    "four": ("random", {"num_players": 4}),
    "mini": ("random", {"variant": "mini"}),
    "fouls": ("random", {"fouls": True, "num_players": 4}),
    "maxed out": (draw_extra_if_legal, {"fouls": True, "catch_probability": 0}),
    "four maxed out": (
        draw_extra_if_legal,
        {"fouls": True, "catch_probability": 0.2, "num_players": 4},
    ),
    "no piles": ("random", {"num_players": 3, "hand_size": 17}),
    "one rank": ("random", {"ranks": "A", "hand_size": 1, "num_players": 4}),
}


@pytest.fixture(scope="module", params=GAME_CONFIGS)
def games(request):
    agent, settings = GAME_CONFIGS[request.param]
    return record_game(agent, seed=0, **settings).games()


def test_picture_shows_exactly_the_visible_cards(games):
    for game in games[::2]:
        for seat in (None, 1):
            seat_states = game.view(seat).seats
            cards = "".join(
                (item.hand or "") + "".join(item.sets) + item.singles for item in seat_states
            )
            assert get_face_up_ranks(Picture(game, seat)) == sorted(cards)


def test_seat_picture_is_independent_of_hidden_cards(games):
    for game in games[:-1:2]:
        assert Picture(game.resample(1, seed=0), 1).svg() == Picture(game, 1).svg()
        assert render_html(make_table_view(game.resample(1, seed=0), 1)) == render_html(
            make_table_view(game, 1)
        )


def get_bounds(shape, x, y):
    if isinstance(shape, Group):
        return (
            x + CARD_MARGIN,
            y + CARD_MARGIN,
            x + shape.width - CARD_MARGIN,
            y + shape.height - CARD_MARGIN,
        )
    width = measure_text_width(shape.text, shape.size, shape.bold)
    left = x - width * {"start": 0, "middle": 0.5, "end": 1}[shape.anchor]
    return left, y - 0.75 * shape.size, left + width, y


def boxes_overlap(a, b):
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


def test_cards_and_labels_are_in_bounds_and_do_not_overlap(games):
    names = ["runs/" + "W" * 150] * games[0].rules.num_players
    for game in games[::-3]:
        parts = draw_table(make_table_view(game, None, names)).parts[1:]
        cards = [
            (
                next((item.text for item, _, _ in part[0].parts if isinstance(item, Label)), None),
                get_bounds(*part),
            )
            for part in parts
            if isinstance(part[0], Group)
        ]
        labels = [get_bounds(*part) for part in parts if isinstance(part[0], Label)]
        for left, top, right, bottom in labels + [box for _, box in cards]:
            assert 30 <= left < right <= WIDTH - 30
            assert 30 <= top < bottom <= HEIGHT - 30
        assert not any(
            a != b and boxes_overlap(box_a, box_b)
            for (a, box_a), (b, box_b) in combinations(cards, 2)
        )
        assert not any(boxes_overlap(box_a, box_b) for box_a, box_b in combinations(labels, 2))
        assert not any(
            rank and boxes_overlap(box, label) for rank, box in cards for label in labels
        )


@pytest.mark.parametrize(
    ("wait_count", "foul", "name"), [(0, PICK_UP_EARLY, "ere cards"), (3, EYE, "eyeing cards")]
)
def test_foul_is_visible_to_opponents_only_if_caught(wait_count, foul, name):
    no_foul = Game(seed=0, fouls=True)
    for _ in range(wait_count):
        no_foul.step([0, 0])
    uncaught, caught = no_foul.copy(), no_foul.copy()
    no_foul.step([0, 0])
    uncaught.step([foul, 0], caught=[False, False])
    caught.step([foul, 0], caught=[True, False])
    assert Picture(uncaught, 1).svg() == Picture(no_foul, 1).svg()
    for seat in (0, None):
        assert f"got away with {name}" in get_labels(Picture(uncaught, seat))
    assert {f"got caught: {name}", "1 penalty"} <= set(get_labels(Picture(caught, 1)))


def test_only_the_seat_that_eyed_a_hand_sees_its_label():
    game = Game(seed=0, fouls=True, catch_probability=0, num_players=3)
    for actions in [[0, 0, 0]] * 3 + [[0, EYE, 0]]:
        game.step(actions)
    notes = {
        (observer, view.seat): view.notes
        for observer in (None, 0, 1, 2)
        for view in make_table_view(game, observer).seats
        if view.notes
    }
    assert notes == {(1, 2): ["hand eyed by seat 1"]}


def test_picture_shows_points_winners_and_dead_cards():
    game = Game(deal=["99AA", "99AA"], ranks="9A", hand_size=4)
    game.step([21, 26])
    assert {"laid 9 9", "laid A A", "5 points", "15 points"} <= set(get_labels(Picture(game)))
    game.step([26, 21])
    assert "Seats 0 and 1 share the win" in get_labels(Picture(game))
    dead_card_game = Game(deal=["A"] * 4, ranks="A", hand_size=1, num_players=4)
    assert not any("dead" in text for text in get_labels(Picture(dead_card_game, 0)))
    dead_card_game.step([0] * 4)
    assert any(text.endswith("dead cards: A") for text in get_labels(Picture(dead_card_game, 0)))


@pytest.mark.parametrize(("char", "width"), [("李", 16), ("한", 16), ("🦊", 20)])
def test_fallback_font_name_does_not_overlap_points(char, width):
    table = make_table_view(Game(seed=0, num_players=4), None, [char * 40] * 4)
    labels = [part for part in draw_table(table).parts if isinstance(part[0], Label)]
    name, left, _ = next(part for part in labels if char in part[0].text)
    points = next(part for part in labels if "points" in part[0].text)
    assert left + width * len(name.text) < get_bounds(*points)[0]


def test_no_winner_highlight_when_all_seats_lose():
    game = Game(deal=["A"] * 4, ranks="A", hand_size=1, num_players=4, goal="together")
    game.step([0] * 4)
    assert "Everyone loses" in get_labels(Picture(game))
    assert GOLD not in Picture(game).svg() + render_html(make_table_view(game))


def test_names_are_escaped_and_sanitised():
    picture = Picture(Game(seed=0), names=["</text><script>&amp;", "\x00\x1b\ud800李"])
    assert {"</text><script>&amp;", "   李"} <= set(get_labels(picture))
    assert picture.array().shape == (HEIGHT, WIDTH, 3)
    assert Picture(Game(seed=0), names=["", " "]).image(0.25).size == (240, 160)


def test_env_render_uses_render_seat():
    env = battle_pairs_v0.parallel_env(render_mode="rgb_array", render_seat=1)
    assert env._repr_svg_() is None
    env.reset(seed=0)
    frame = env.render()
    assert (frame.shape, frame.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    assert np.array_equal(frame, Picture(env.game, 1).array())
    assert not np.array_equal(frame, Picture(env.game).array())
    assert env._repr_svg_() == Picture(env.game, 1).svg()
    assert env.game._repr_svg_() == Picture(env.game).svg()
    frame[:] = 0
    assert env.render().any()


def test_save_writes_png_and_svg_and_rejects_existing_file(tmp_path):
    picture = Picture(Game(seed=0))
    with Image.open(picture.save(tmp_path / "table.PNG", scale=0.5)) as image:
        assert image.size == (480, 320)
    assert picture.save(tmp_path / "table.svg").read_text("utf-8") == picture.svg()
    with pytest.raises(ValueError, match="exists"):
        picture.save(tmp_path / "table.svg")
    with pytest.raises(ValueError, match=r"must end in \.svg or \.png"):
        picture.save(tmp_path / "table.pdf")


def test_invalid_argument_error_names_parameter():
    with pytest.raises(ValueError, match="seat"):
        render_game(Game(), 2, "rgb_array")
    with pytest.raises(ValueError, match="mode"):
        render_game(Game(), 0, "vr")
    with pytest.raises(ValueError, match=r"env\.game"):
        Picture(battle_pairs_v0.parallel_env())
    with pytest.raises(ValueError, match="2 strings"):
        Picture(Game(), names="ab")


def test_gymnasium_record_video_matches_rendered_frame(tmp_path):
    pytest.importorskip("moviepy")
    from gymnasium.wrappers import RecordVideo
    from moviepy import VideoFileClip

    env = gym_env(opponents="patient", variant="mini", render_mode="rgb_array")
    env = RecordVideo(env, str(tmp_path / "videos"))
    info, done = env.reset(seed=0)[1], False
    first = env.unwrapped.render()
    while not done:
        _, _, done, _, info = env.step(info["action_mask"].argmax())
    env.close()
    with VideoFileClip(next((tmp_path / "videos").glob("*.mp4"))) as clip:
        assert np.abs(clip.get_frame(0) - first.astype(int)).mean() < 5


HUMAN_MODE_SCRIPT = """
import sys
from battle_pairs_env import battle_pairs_v0
assert not {"PIL", "matplotlib", "ipywidgets"} & set(sys.modules)
env = battle_pairs_v0.parallel_env(render_mode="human", render_seat=0)
env.reset(seed=0)
env.step(dict.fromkeys(env.agents, 0))
env.close()
"""


def test_human_mode_prints_text_without_display():
    environ = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    environ["MPLBACKEND"] = "agg"  # macOS and Windows have a display whatever the variables say
    command = [sys.executable, "-c", HUMAN_MODE_SCRIPT]
    process = subprocess.run(command, env=environ, capture_output=True, text=True, check=True)
    assert process.stdout.startswith(Game(seed=0).describe(0))
    assert "Tick 1" in process.stdout
