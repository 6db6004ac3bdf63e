import gzip
import json

import pytest
from conftest import ROOT

from kpt import InputError, read_dialogues
from kpt.dialogue.corpus import Dialogue, Turn, domains_of, only
from kpt.dialogue.metrics import score
from kpt.dialogue.protocol import draw, leave_out
from kpt.dialogue.schema import Slot, read_schema
from kpt.dialogue.values import value_key

ORDERS, SCHEMA = ROOT / "examples" / "pizza.jsonl", ROOT / "examples" / "pizza.yaml"


def service(name, *slots):
    described = [
        {"name": slot, "description": slot, "is_categorical": False, "possible_values": []}
        for slot in [*slots, "phone"]
    ]
    intent = {"required_slots": slots[:1], "optional_slots": dict.fromkeys(slots[1:], "")}
    return {"service_name": name, "slots": described, "intents": [intent]}


def frame(name, **values):
    return {"service": name, "state": {"slot_values": values}}


def write(path, *records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Kettle 's Yard", "kettles yard", True),
        ("12 am", "00:00", True),
        ("12:30 p.m.", "12:30", True),
        ("B & B", "b and b", True),
        ("do n't care", "dontcare", True),
        ("1.5", "15", False),
        ("-5", "5", False),
        ("C#", "C", False),
        ("$", "$$", False),
        ("the", "", False),
    ],
)
def test_value_keys(one, other, same):
    assert (value_key(one) == value_key(other)) == same


def test_multiwoz_layout(tmp_path):
    def reply(text, area, day):
        hotel = {
            "semi": {"area": area, "name": "not mentioned"},
            "book": {"booked": [], "day": day},
        }
        return {
            "text": text,
            "metadata": {"hotel": hotel, "bus": {"semi": {"leaveAt": day}, "book": {}}},
        }

    user = [{"text": text, "metadata": {}} for text in ("North or east", "Friday")]
    log = [user[0], reply("When?", "north|east", ""), user[1], reply("Bye", "none", "friday")]
    path = write(tmp_path / "data.json", {"A1.json": {"log": log}})
    with pytest.warns(UserWarning, match="lacks 'bus-leaveat'"):
        (dialogue,) = read_dialogues(path, [service("hotel", "hotel-area", "hotel-bookday")])
    assert dialogue.name == "A1.json"
    assert dialogue.turns == (
        Turn("", "North or east", {"hotel-area": ("north", "east")}),
        Turn("When?", "Friday", {"hotel-bookday": ("friday",)}),
    )


def test_sgd_layout_keeps_the_state_of_a_service_that_a_turn_leaves_alone(tmp_path):
    turns = [
        {"speaker": "USER", "utterance": "To SF", "frames": [frame("Bus_1", to=["SF", "Frisco"])]},
        {"speaker": "SYSTEM", "utterance": "Done", "frames": []},
        {"speaker": "USER", "utterance": "A car", "frames": [frame("Car_1", to=["LA"])]},
    ]
    write(tmp_path / "dialogues_001.json", [{"dialogue_id": "1_0", "services": [], "turns": turns}])
    write(tmp_path / "schema.json", [service("Bus_1", "to"), service("Car_1", "to")])
    (dialogue,) = read_dialogues(tmp_path)
    assert [slot.name for slot in dialogue.slots] == ["Bus_1-to", "Car_1-to"]
    assert dialogue.turns[1] == Turn(
        "Done", "A car", {"Bus_1-to": ("SF", "Frisco"), "Car_1-to": ("LA",)}
    )

    (source,) = leave_out([dialogue], "Bus_1")
    assert [turn.state for turn in source.turns] == [{}, {"Car_1-to": ("LA",)}]
    assert [slot.domain for slot in source.slots] == ["Car_1"]


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    text = ORDERS.read_text().replace("ham", "jamón")
    records = [json.loads(line) for line in text.splitlines()]
    forms = {
        "plain.jsonl": text.encode(),
        "marked.jsonl": text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "wide.json": json.dumps(records, indent=2, ensure_ascii=False).encode("utf-16"),
        "packed.jsonl.gz": gzip.compress(text.encode()),
    }
    expected = read_dialogues(records, SCHEMA)
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        assert read_dialogues(tmp_path / name, SCHEMA) == expected


def test_labels_stand_for_a_missing_schema():
    turns = [
        {
            "user": "In Leeds, with a lift",
            "state": {"inn-town": "Leeds", "inn-lift": "yes", "inn-pets": None},
        }
    ]
    (dialogue,) = read_dialogues([{"turns": turns}])
    assert dialogue.slots == (Slot("inn-town", "inn"), Slot("inn-lift", "inn", values=("yes",)))


def test_a_schema_overrules_what_the_labels_suggested():
    assert read_dialogues(read_dialogues(ORDERS), SCHEMA) == read_dialogues(ORDERS, SCHEMA)


def test_booleans_and_floats_are_read_as_people_mean_them():
    state = {"lift": True, "rooms": 2.0, "price": 2.5, "town": float("nan")}
    (dialogue,) = read_dialogues([{"turns": [{"user": "Two rooms at 2.50", "state": state}]}])
    keys = {name: set(map(value_key, own)) for name, own in dialogue.turns[0].state.items()}
    assert keys == {"lift": {"yes"}, "rooms": {"2", "2.0", "2.00"}, "price": {"2.5", "2.50"}}


def test_a_file_of_one_chat(tmp_path):
    messages = [{"role": "user", "content": "Hi"}]
    for record in (messages, {"messages": messages}, ["Hi"], [{"user": "Hi"}]):
        (dialogue,) = read_dialogues(write(tmp_path / "chat.jsonl", record))
        assert dialogue.turns == (Turn("", "Hi"),)


def test_none_is_a_value_only_where_the_schema_lists_it():
    turns = [{"user": "None", "state": {"sauce": "none", "side": "none"}}]
    (dialogue,) = read_dialogues(
        [{"turns": turns}], {"meal": {"sauce": ["None", "hot"], "side": "side"}}
    )
    assert dialogue.turns[0].state == {"sauce": ("none",)}


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"system": "Hi", "state": {}}, "the key 'user' is missing"),
        ({"user": "Hi"}, "the key 'state' is missing"),
        ({"user": 5, "state": {}}, "expected two texts"),
        ({"user": "Hi", "state": ["size"]}, "the state must map"),
        ({"user": "Hi", "state": {"size": {"a": 1}}}, "must be a text or a number"),
        ({"user": "Hi", "state": {"sise": "small"}}, "did you mean 'size'"),
        ({"user": "Hi " * 4000, "state": {}}, "over 10,000 characters"),
        ({"sytem": "Yes?", "user": "Hi", "state": {}}, "it has 'sytem'"),
        ("Hi", "expected a mapping"),
    ],
)
def test_a_broken_turn_is_named(tmp_path, turn, cause):
    path = write(tmp_path / "bad.jsonl", {"id": "x7", "turns": [{"user": "Hi", "state": {}}, turn]})
    with pytest.raises(InputError, match=f"bad.jsonl, dialogue x7, turn 2: .*{cause}"):
        read_dialogues(path, SCHEMA)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"pizza": ["size"]}, "bad.json, domain 'pizza'"),
        ({"pizza": {"size": {"value": []}}}, "bad.json, slot 'size' has 'value'"),
        ([{"service_name": "Bus", "slots": [{"name": "to"}]}], "bad.json, service 'Bus' lacks"),
        ({"a": {"day": "x"}, "b": {"day": "x"}}, "defines 'day' in two ways"),
        (["other.json"], "bad.json is no schema"),
        ({}, "no slots"),
        ({"size": {"values": ["small"]}}, "domain 'size': expected its slots"),
    ],
)
def test_a_broken_schema_is_named(tmp_path, schema, cause):
    with pytest.raises(InputError, match=cause):
        read_schema(write(tmp_path / "bad.json", schema))


def test_scores():
    slots = (Slot("inn-bookday", "inn", values=("monday",)), Slot("inn-name", "inn"))
    states = [
        {},
        {"inn-bookday": ("monday",)},
        {"inn-bookday": ("monday",), "inn-name": ("A", "Bell")},
    ]
    dialogue = Dialogue("1", tuple(Turn("", "", each) for each in [*states, states[2]]), slots)
    predicted = [{"inn-name": "Bell"}, {"inn-bookday": "Monday"}, {"inn-name": "the bell"}, {}]
    summary = score([predicted], [dialogue], slots).summary([Slot("bus-day", "bus")])
    assert (summary["joint_goal_accuracy"], summary["active_slot_accuracy"]) == (1 / 4, 2 / 5)
    day = {"joint_goal_accuracy": 2 / 4, "active_slot_accuracy": 1 / 3, "slots": ["inn-bookday"]}
    name = {"joint_goal_accuracy": 2 / 4, "active_slot_accuracy": 1 / 2, "slots": ["inn-name"]}
    assert summary["categorical"] == summary["shared"] == day
    assert summary["extractive"] == summary["unique"] == name


def test_draws_are_nested():
    dialogues = read_dialogues(ORDERS, SCHEMA)
    assert draw(dialogues, 2, 0) == draw(dialogues, 8, 0)[:2] != draw(dialogues, 2, 1)
    with pytest.raises(InputError, match="has 16"):
        draw(dialogues, 17, 0)


@pytest.mark.filterwarnings("ignore:The schema lacks")
def test_the_real_corpora(shared):
    folder = shared / "dialogue"
    dialogues = read_dialogues(
        folder / "multiwoz21/test.json.gz", folder / "multiwoz22/schema.json"
    )
    no_value = {"hotel": 19.5, "restaurant": 15.8, "train": 22.8, "attraction": 22.4, "taxi": 59.4}
    for domain, expected in no_value.items():
        own = only(dialogues, domain)
        scores = score([[{}] * len(each.turns) for each in own], own, own[0].slots)
        assert 100 * scores.joint_goal_accuracy == pytest.approx(expected, abs=0.7)
    assert "Alarm_1" in domains_of(read_dialogues(folder / "sgd" / "dev"))
