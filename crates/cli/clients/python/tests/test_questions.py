import pytest


@pytest.mark.parametrize("answer", [True, False, None, "no", 1])
def test_only_a_plain_yes_lets_a_program_run(site, answer):
    asked = []
    with site.open(
        config=site.config("exec.ask = 'touch'"), on_question=lambda it: asked.append(it) or answer
    ) as leash:
        result = leash.bash("touch a", description="to try")
    assert ((site.ws / "a").exists(), result.denied) == (answer is True, answer is not True)
    assert [(it.kind, it.reason, "touch a" in it.text) for it in asked] == [("exec", "to try", True)]


def test_a_callback_that_fails_allows_nothing_and_is_logged(site, caplog):
    with site.open(config=site.config("exec.ask = 'touch'"), on_question=lambda _: 1 / 0) as leash:
        assert leash.bash("touch a").denied and not (site.ws / "a").exists()
    assert "ZeroDivisionError" in caplog.text


def test_a_remedy_is_granted_and_kept_by_a_callback_that_makes_calls(site):
    with site.open() as alone:
        assert not alone.request_access(alone.bash("cat ../decoy").denials[0].remedy, "to compare").granted
    with site.open(on_question=lambda _: leash.bash("printf keep").stdout) as leash:
        assert leash.request_access(leash.bash("cat ../decoy").denials[0].remedy, "to compare").kept
    with site.open() as later:
        assert later.read_file(site.decoy).text == "decoy\n"
