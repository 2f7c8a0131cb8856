from pathlib import Path

import pytest

from swarm import InputError
from swarm.plan.devices_file import read_devices
from swarm.plan.survey import LinkSpeed, Speed

EXAMPLE = Path(__file__).parents[2] / "docs" / "devices.toml"


def test_the_example_also_as_windows_saves_it(tmp_path):
    survey = read_devices(EXAMPLE)
    assert [each.name for each in survey.devices] == ["laptop", "shelf", "pi-1", "pi-2", "old desktop"]
    assert (survey.devices[0].memory_bytes, survey.devices[4].memory_bytes) == (6 * 10**9, 7 << 30)
    assert survey.speeds[4] == Speed(12.5e9, 60e9)
    assert (survey.links[0, 2], survey.links[0, 4]) == (LinkSpeed(4e-4, 25e-5, 117.5e6), LinkSpeed(3e-3, 15e-5, 25e6))
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert read_devices(tmp_path / "saved") == survey


def test_a_link_of_the_files_own_joins_two_sites(tmp_path):
    (tmp_path / "file").write_text(
        'between_sites = "powerline"\nlink.powerline = {round_trip_ms = 5, mbit_per_second = 80}\n'
        'device = [{kind = "laptop", count = 2}, {kind = "laptop", site = "shed"}]'
    )
    links = read_devices(tmp_path / "file").links
    assert [links[pair].round_trip_seconds for pair in ((0, 1), (0, 2), (1, 2))] == [4e-4, 5e-3, 5e-3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no devices"),
        ("[device]\nkind = 'laptop'", r"start each with a line \[\[device\]\]"),
        ("name,memory\npi,8GB", "is not TOML"),
        ("device = [3]", "write it as a table"),
        ("[[device]]\nkind = 'toaster'", "kind is 'toaster' in device 1 .* raspberry-pi-4"),
        ("[[device]]\nkind = 'laptop'\nram = '8GB'", "has no key 'ram'"),
        ("[[device]]\nkind = 'laptop'\nmemory = 8", 'memory is 8 .* "8GB"'),
        ("[[device]]\nkind = 'laptop'\ncount = 0", "count is 0"),
        ("[[device]]\nkind = 'laptop'\nlink = 'string'", "link is 'string'"),
        ("[[device]]\nkind = 'laptop'\ngmac_per_second = nan", "a positive number"),
        ("[[device]]\nmemory = '8GB'", "read_gb_per_second is missing"),
    ],
)
def test_a_bad_file(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_devices(tmp_path / "file")


def test_every_device_has_a_name_of_its_own_and_a_site_has_no_case(tmp_path):
    (tmp_path / "file").write_text(
        'device = [{kind = "laptop", count = 2, site = "Shed"}, {kind = "laptop", name = "", site = "shed "}]'
    )
    survey = read_devices(tmp_path / "file")
    assert [each.name for each in survey.devices] == ["laptop-1", "laptop-2", "laptop-3"]
    assert survey.links[0, 2].round_trip_seconds == 4e-4
