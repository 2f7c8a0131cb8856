"""What a Windows task runs. A task can set no variable, keeps no output, and expands any %NAME% in its arguments.

So the service travels as one word of Base64. It runs in this process, which is the one that ending the task ends.
"""

import base64
import json
import os
import runpy
import sys
from dataclasses import asdict
from pathlib import Path

from swarm_tools.services.service import Service


def encode(service: Service) -> str:
    return base64.urlsafe_b64encode(json.dumps(asdict(service)).encode()).decode()


def main() -> None:
    service = Service(**json.loads(base64.urlsafe_b64decode(sys.argv[1])))
    os.environ.update(service.environment)
    os.chdir(service.folder)
    sys.stdout = sys.stderr = Path(service.log).open("a", buffering=1, encoding="utf-8")  # noqa: SIM115
    sys.argv[1:] = service.arguments
    runpy.run_module(service.module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
