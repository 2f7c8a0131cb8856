import json
from pathlib import Path

import pytest

from swarm.errors import ModelError
from swarm.text.token_ids import check_ids


def check(vocabulary, **rest):
    return check_ids(Path("tokenizer.json"), json.dumps({"model": {"vocab": vocabulary}} | rest).encode())


@pytest.mark.parametrize(("own", "added"), [(2**31, 1), (1e16, 1), (1, 10**7)])
def test_a_huge_id_is_refused(own, added):
    with pytest.raises(ModelError, match="token id above 9,999,999"):
        check({"a": own}, added_tokens=[{"id": added}])


@pytest.mark.parametrize("vocabulary", [{"a": 9_999_999}, [["a", -1e-9]]])
def test_other_long_numbers_pass(vocabulary):
    assert check(vocabulary, truncation={"max_length": 10**9}) is None
