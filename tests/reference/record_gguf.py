"""Record what llama.cpp's converter makes of the tiny families: metadata, and each tensor's shape and checksum.

It runs in the environment that `record.py` describes, with sentencepiece added:

    cd tests && ~/reference-env/bin/python -m reference.record_gguf LLAMA_CPP_SOURCE
"""

import json
import re
import runpy
import sys
import tempfile
from pathlib import Path

from reference import CONVERTED, fingerprint
from support.families import CONVERTIBLE, FAMILIES, write_family


def convert(source, name, scratch):
    import conversion
    import gguf

    # The converter knows tokenizers by a hash, and so refuses the tiny models' one.
    conversion.get_model_class(FAMILIES[name]["architectures"][0]).set_vocab = lambda self: None
    target = scratch / f"{name}.gguf"
    sys.argv = ["convert", str(write_family(scratch / name, name)), "--outtype", "f32", "--outfile", str(target)]
    sys.argv += ["--no-mtp"] if name == "qwen3.5-moe" else []  # it has no layers that guess further tokens
    runpy.run_path(str(source / "convert_hf_to_gguf.py"), run_name="__main__")
    reader = gguf.GGUFReader(target)
    architecture = reader.fields["general.architecture"].contents()
    return {
        "architecture": architecture,
        "metadata": {key: field.contents() for key, field in reader.fields.items() if key.startswith(architecture)},
        "lists": {each.name: each.data.tolist() for each in reader.tensors if re.search("^rope_|ssm_a$", each.name)},
        "tensors": {each.name: fingerprint(each.data) for each in reader.tensors},
    }


if __name__ == "__main__":
    source = Path(sys.argv[1])
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f'"{name}": {json.dumps(convert(source, name, Path(scratch)))}' for name in CONVERTIBLE]
    CONVERTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
