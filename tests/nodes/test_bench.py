import re

from nodes.programs import root, root_json


def test_json_has_rates_and_each_devices_profile(model, workers):
    sizes = "--prompt-tokens", 40, "--new-tokens", 8, "--depth", 30, "--streams", 2
    result = root_json("bench", model, "--workers", workers, "--split=tensor", "--profile", *sizes)
    rates = {"prefill_tokens_per_second", "decode_tokens_per_second"}
    assert result.keys() == {"prompt_tokens", "load_seconds", "bytes_pushed", "devices", *rates}
    assert result["prompt_tokens"] == 40 and all(result[rate] > 0 for rate in rates)
    assert len(result["devices"]) == 2
    for device in result["devices"]:
        for times in device["prefill_ms_per_token"], device["decode_ms_per_token"]:
            assert list(times) == ["matmul", "attention", "other", "waiting", "wire", "python"]
            assert times["matmul"] > 0


def test_zero_skips_a_part(model, workers):
    result = root("bench", model, "--workers", workers, "--prompt-tokens", 0, "--new-tokens", 4)
    assert re.fullmatch(r"decoding: [\d.]+ tokens/s\n", result.stdout)
