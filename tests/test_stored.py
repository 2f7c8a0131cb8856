import pytest

from swarm.errors import InputError
from swarm.stored import Stored, load_stored, settings_file


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SWARM_HOME", str(tmp_path))


def test_settings_come_back_as_saved(tmp_path):
    assert load_stored() == Stored(paired=False)
    (stored := Stored(cache_limit="5GB", port=0, name='Zoë\'s "pi"', memory="2GiB")).save()
    assert load_stored() == stored
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_windows_editors_save_them(encoding):
    settings_file().write_bytes('{\r\n"format": 1,\r\n"name": "Zoë"\r\n}\r\n\r\n'.encode(encoding))
    assert load_stored() == Stored(name="Zoë")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2}', "format 2"),
        ('{"thread": 2}', "no setting 'thread'"),
        ('{"threads": true}', "threads cannot be true"),
        ('{"paired": "false"}', "paired cannot be"),
        ('{"port": 70000}', "port cannot be"),
        ('{"memory": "lots"}', "not a size"),
        ('{"name": "a",\n}', "line 2"),
        ("[]", "not a JSON object"),
    ],
)
def test_a_slip_is_named_with_its_file(text, cause):
    settings_file().write_text(text)
    with pytest.raises(InputError, match=f"settings.json .*{cause}"):
        load_stored()
