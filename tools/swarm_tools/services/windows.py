"""Windows: a task that starts at boot, with nobody logged in."""

from pathlib import Path
from xml.sax.saxutils import escape

from swarm.errors import InputError
from swarm_tools.services import starter
from swarm_tools.services.service import Recipe, Service

# By default a task stops on battery or after three days, and runs at a low priority.
_TASK = """\
<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><BootTrigger/></Triggers>
  <Principals>
    <Principal id="Owner"><UserId>{user}</UserId><LogonType>S4U</LogonType></Principal>
  </Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions Context="Owner">
    <Exec><Command>"{python}"</Command><Arguments>-P -m {starter} {orders}</Arguments></Exec>
  </Actions>
</Task>
"""


def recipe(service: Service, folder: Path) -> Recipe:
    if service.python.count("%") > 1:
        raise InputError(f"Windows would read part of {service.python} as a variable: install swarm in another folder")
    copy, task = folder / f"{service.name}.xml", ("/TN", service.name)
    user, python = escape(service.user), escape(service.python)
    return Recipe(
        copy,
        _TASK.format(user=user, python=python, starter=starter.__name__, orders=starter.encode(service)),
        "utf-16",
        install=(("schtasks", "/Create", *task, "/XML", str(copy), "/F"), ("schtasks", "/Run", *task)),
        stop=(("schtasks", "/End", *task),),
        remove=(("schtasks", "/Delete", *task, "/F"),),
    )
