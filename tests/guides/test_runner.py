import pytest

from tests.helpers.guides import Step, reads_as, steps_in


def test_commands_codes_and_output_are_read():
    page = "```console\n$ a \\\n  b\nout\n$ c  # exits with 3\n```\n```sh\nd\n```\n"
    assert [*steps_in(page)] == [Step("a \\\n  b", 0, "out\n"), Step("c  # exits with 3", 3, "")]


@pytest.mark.parametrize(
    ("shown", "matches"),
    [("a b c", True), ("a ...", True), ("...\nb\n...", True), ("", False), ("... a", False)],
)
def test_only_an_ellipsis_hides_output(shown, matches):
    assert reads_as("a\n b c\n", shown) is matches
