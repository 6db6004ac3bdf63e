import json

import pytest
import torch
from conftest import FAMILIES, ROOT
from test_dialogue_files import ORDERS, SCHEMA

from kpt import InputError, StateTracker, Training, read_dialogues
from kpt.dialogue.corpus import Turn
from kpt.dialogue.network import TURNS_IN_SIGHT, Memory
from kpt.dialogue.turns import tokenize_turns
from kpt.dialogue.values import value_key

DIALOGUES = read_dialogues(ORDERS, SCHEMA)
BRIEFLY = Training(steps=2, k=1, m=2)
TAXI = {"taxi": {"place": "where to go", "car": ["van", "saloon"]}}
RIDE = {"turns": [{"user": "A van to Leeds", "state": {"car": "van", "place": "Leeds"}}]}


@pytest.fixture(scope="module")
def tracker(folders):
    made = StateTracker(SCHEMA, folders["encoder"], precision="fp32")
    return made.fit(DIALOGUES[:4], Training(steps=300, rate=3e-3))


def scores_of(tracker, turns, slots):
    network = tracker._network
    with torch.no_grad():
        (updates,) = network(tracker._ask(network, slots), [turns], [Memory()])
    return updates.scores[..., -len(updates.spans) :]


def test_it_learns_its_dialogues(tracker):
    assert tracker.evaluate(DIALOGUES[:4]).joint_goal_accuracy > 0.9


def test_turn_by_turn_equals_all_at_once(tracker):
    long = [turn for dialogue in DIALOGUES for turn in dialogue.turns][: 2 * TURNS_IN_SIGHT + 3]
    conversation = tracker.start()
    states = [conversation.update(turn.user, turn.system) for turn in long]
    assert [states, []] == tracker.track([long, []])
    assert tracker.predict(long) == states[-1] != {}
    assert len(conversation._beliefs[0].memory.recent) < TURNS_IN_SIGHT


def test_a_long_dialogue_keeps_its_state(tracker):
    turns = DIALOGUES[2].turns
    assert tracker.predict([*turns, *[turns[-1]] * 40]) == tracker.predict(turns) != {}


def test_turns_may_be_texts_or_chat_messages(tracker):
    turns = DIALOGUES[0].turns
    texts = [text for turn in turns for text in (turn.system, turn.user)][1:]
    roles = [
        {"role": ["user", "assistant"][i % 2], "content": text} for i, text in enumerate(texts)
    ]
    messages = [{"role": "system", "content": "Sell large pizzas."}, *roles]
    assert tracker.predict(texts) == tracker.predict(messages) == tracker.predict(turns)
    assert tracker.predict([]) == {}


def test_the_order_of_slots_changes_nothing(tracker):
    slots, turns = tracker.slots_["pizza"], DIALOGUES[0].turns
    torch.testing.assert_close(
        scores_of(tracker, turns, slots),
        scores_of(tracker, turns, slots[::-1]).flip(1),
        atol=1e-3,
        rtol=1e-3,
    )


def test_spans_have_the_keys_of_their_texts(tokenizer):
    (turn,) = tokenize_turns(tokenizer, [Turn("The Bell's <mask>?", "the one at 5:30 pm, 电影")])
    assert all(span.key == value_key(span.text) for span in turn.spans)
    assert all(
        tokenizer.decode(turn.ids[s.first_token : s.last_token + 1]).strip() == s.text
        for s in turn.spans
    )
    assert {"The Bell's", "5:30 pm", "影"} <= {span.text for span in turn.spans}
    assert tokenizer.mask_token_id not in turn.ids


@pytest.mark.parametrize("family", FAMILIES)
def test_any_encoder_tracks_an_unseen_domain(folders, family):
    made = StateTracker(TAXI, folders[family], precision="fp32")
    made.meta_fit(DIALOGUES, Training(steps=2, k=1, m=2, method="reptile"))
    shapes = {name: each.shape for name, each in made._network.state_dict().items()}
    for turns in (["A van to Leeds"], [""], ["?"], ["van " * 700]):
        assert set(made.predict(turns)) <= {"place", "car"}
    made.fit([RIDE], BRIEFLY)
    assert shapes == {name: each.shape for name, each in made._network.state_dict().items()}


def test_each_fit_starts_from_the_source_training(folders):
    made = StateTracker(SCHEMA, folders["encoder"]).meta_fit([RIDE], BRIEFLY, schema=TAXI)
    first = made.fit(DIALOGUES[:2], BRIEFLY)._network.state_dict()
    made.fit(DIALOGUES[2:], BRIEFLY)
    torch.testing.assert_close(
        made.fit(DIALOGUES[:2], BRIEFLY)._network.state_dict(), first, rtol=0, atol=0
    )


def test_save_and_load(tracker, tmp_path):
    tracker.save(tmp_path)
    loaded = StateTracker.load(tmp_path, precision="fp32")
    loaded.save(tmp_path)
    assert loaded.track(ORDERS) == tracker.track(ORDERS)
    assert StateTracker.load(tmp_path, TAXI).domains_ == ["taxi"]
    next(tmp_path.glob("weights-*")).write_bytes(b"")
    with pytest.raises(InputError, match="cut short"):
        StateTracker.load(tmp_path)


def test_values_that_are_not_in_the_text_are_reported(folders):
    turns = [{"user": "To the station", "state": {"car": "bus", "place": "Leeds"}}] * 2
    with pytest.warns(UserWarning, match="not in the text .* There are 2"):
        made = StateTracker(TAXI, folders["encoder"]).fit([{"turns": turns}, RIDE], BRIEFLY)
    assert made.unreachable_ == {"car": 1, "place": 1}


def test_clear_errors(tracker, folders):
    with pytest.raises(InputError, match="learned nothing"):
        StateTracker(SCHEMA).predict(["Hello"])
    with pytest.raises(InputError, match="label some dialogues"):
        StateTracker(SCHEMA).fit([{"turns": [{"user": "Hello"}]}])
    with pytest.raises(InputError, match="one of 'pizza'"):
        tracker.predict(["Hello"], "taxi")
    with pytest.raises(InputError, match=r"write \[text\]"):
        tracker.predict("Hello")
    with pytest.raises(InputError, match="same prompt"):
        StateTracker({"taxi": {"car": "a", "place": "a"}}, folders["encoder"]).fit([RIDE])


def test_the_commands(kpt, folders, tmp_path):
    source, saved = tmp_path / "rides.jsonl", tmp_path / "tracker"
    source.write_text(json.dumps(RIDE))
    options = ["--schema", SCHEMA, "--source", source, "--model", folders["encoder"], "--steps", 2]
    assert kpt("dialogue", "fit", *options, "-o", saved)[0] == 0

    status, out, _ = kpt("dialogue", "predict", saved, ORDERS)
    records = [json.loads(line) for line in out.splitlines()]
    states = [[turn["state"] for turn in each["turns"]] for each in records]
    assert (status, states) == (0, StateTracker.load(saved).track(ORDERS))

    files = ["--train", ORDERS, "--test", ORDERS, "--plot", tmp_path / "curve.png"]
    status, out, _ = kpt("dialogue", "evaluate", *files, *options, "--shots", 0, 1, "--json")
    result = json.loads(out)
    zero_shot = StateTracker.load(saved).evaluate(ORDERS)
    assert [case["shots"] for case in result["curve"]] == [0, 1]
    assert result["curve"][0]["active_slot_accuracy"] == zero_shot.active_slot_accuracy
    assert 0 <= result["joint_goal_accuracy"] <= 1
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")

    out = kpt("dialogue", "evaluate", "--tracker", saved, "--test", ORDERS, "--json")[1]
    assert json.loads(out)["active_slot_accuracy"] == zero_shot.active_slot_accuracy

    status, _, message = kpt("dialogue", "evaluate", *files, "--schema", SCHEMA, "--domain", "inn")
    assert (status, "one of 'pizza'" in message) == (2, True)


@pytest.mark.real
def test_the_default_model_learns_a_domain_from_a_few_dialogues():
    scores = StateTracker(SCHEMA).fit(DIALOGUES[:10]).evaluate(DIALOGUES[10:])
    assert scores.joint_goal_accuracy > 0.6


def test_format_1_still_opens():
    expected = read_dialogues(ROOT / "tests" / "stored" / "tracker-format-1-states.jsonl", SCHEMA)
    stored = StateTracker.load(ROOT / "tests" / "stored" / "tracker-format-1", precision="fp32")
    scores = stored.evaluate(expected)
    assert (scores.joint_goal_accuracy, scores.active_slot_accuracy) == (1, 1)
