"""The releases' models, allocators and served studies give the answers that they gave then."""

import shutil
from pathlib import Path

import pytest

from disticl import Federation
from tests.release.archives import recorded
from tests.release.comparing import assert_alike
from tests.release.programs import ask, command, exchange, listening

ANSWERS = recorded("v2", "answers")


def test_an_allocator_gives_the_same_answer(enter):
    enter("v1")
    released = recorded("v1", "live")
    with Federation(["north.csv", "south.csv"], encoder="encoder", llm="llm", mix=0.3) as both:
        answer = both.ask(released["text"], k=4, allocator="joint.safetensors")
    assert answer.probabilities == pytest.approx(released["probabilities"], abs=1e-4)


@pytest.mark.parametrize("name", ANSWERS)
def test_ask_gives_the_same_answers(enter, name):
    enter("v2")
    shutil.rmtree("results/store")  # serving/ stands by itself
    assert_alike(ask(*ANSWERS[name]["arguments"]), ANSWERS[name]["answers"])


def test_the_service_sends_the_same_messages(enter):
    enter("v2")
    released = recorded("v2", "service")
    with listening(*released["arguments"]) as url:
        for one in released["exchanges"]:
            assert_alike(exchange(url, one["route"], one["request"], one["token"]), one)


def test_the_public_file_is_written_as_before(enter):
    """A private release is tied to the file's digest."""
    enter("v2")
    labels = [f"--label={name}" for name in ("account", "billing", "delivery", "hardware")]
    template = ["--template", r"{text}\nTopic: {label}"]
    command("publish", "sites-test.csv", *labels, *template, "--out", "today.json")
    assert Path("today.json").read_bytes() == Path("public.json").read_bytes()
