"""The generated definitions, read back by each platform's own parser where there is one. None is ever installed."""

import json
import os
import plistlib
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from swarm.errors import InputError, SwarmError
from swarm_tools.services import installer, launchd, systemd, windows
from swarm_tools.services.service import Service

AWKWARD = ("two words", 'say "hi"', "it's", "100%h %PATH%", "$HOME ${X}", "back\\slash\\", ";", "<&>", "", "Zoë")
ODD_NAME = "a b's 5%h $x &"


@pytest.fixture(params=[("swarm_nodes.worker", ()), ("swarm_nodes.root", ("run", *AWKWARD))], ids=["worker", "root"])
def service(request, tmp_path, monkeypatch):
    (home := tmp_path / ODD_NAME).mkdir()
    monkeypatch.setenv("SWARM_HOME", str(home))
    monkeypatch.setenv("SWARM_KEY", "ab" * 32)
    return replace(Service.of_this_user("swarm-test", *request.param, home), python=str(home / "python"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_reads_every_word_as_given(service, tmp_path):
    recipe = systemd.recipe(service, tmp_path)
    recipe.file.write_text(recipe.text, recipe.encoding)
    verify = ["systemd-analyze", "verify", "--man=no", recipe.file]
    result = subprocess.run(verify, capture_output=True, text=True, env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"})
    assert result.returncode == 0 and f"{recipe.file}:" not in result.stderr
    dump = dict(line.strip().partition(": ")[::2] for line in result.stdout.splitlines())
    assert dump["WorkingDirectory"].rstrip("/") == service.folder
    assert f"Environment: SWARM_HOME={service.folder}\n" in result.stdout
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {dump['Command Line']}"], text=True).splitlines()
    assert [word.replace("$$", "$") for word in words] == ["/usr/bin/env", *service.command]  # as it does on starting


def test_launchd_gets_a_daemon_that_runs_as_the_user(service, tmp_path):
    recipe = launchd.recipe(service, tmp_path)
    definition = plistlib.loads(recipe.text.encode(recipe.encoding))
    assert definition["ProgramArguments"] == list(service.command)
    assert definition["EnvironmentVariables"]["SWARM_HOME"] == service.folder
    assert definition["UserName"] == service.user and definition["RunAtLoad"]
    assert recipe.install[0][-1] == "/Library/LaunchDaemons/local.swarm-test.plist"
    assert "ab" * 32 not in recipe.text


def test_a_windows_task_passes_every_word_as_given(service, tmp_path):
    (tmp_path / "echo.py").write_text("import json, os, sys; print(json.dumps([os.environ['SWARM_HOME'], sys.argv]))")
    recipe = windows.recipe(replace(service, module="echo"), tmp_path)
    task = ElementTree.fromstring(recipe.text.encode(recipe.encoding))
    assert task.find(".//{*}BootTrigger") is not None
    assert task.findtext(".//{*}Command") == f'"{service.python}"'
    arguments = task.findtext(".//{*}Arguments")
    assert "%" not in arguments
    path = os.pathsep.join([str(tmp_path), *sys.path])
    subprocess.run([sys.executable, *arguments.split()], env=os.environ | {"PYTHONPATH": path, "SWARM_HOME": "x"})
    home, (_, *received) = json.loads((tmp_path / ODD_NAME / "swarm-test.log").read_text())
    assert (home, tuple(received)) == (service.folder, service.arguments)


def test_text_that_no_definition_can_hold_is_refused(service, tmp_path):
    with pytest.raises(InputError, match="unprintable"):
        replace(service, folder="a\nUser=root")
    with pytest.raises(InputError, match="as a variable"):
        windows.recipe(replace(service, python="C:\\%x%\\python.exe"), tmp_path)


@pytest.mark.parametrize("platform", [systemd, launchd, windows])
def test_install_and_remove_run_the_recipe(service, tmp_path, monkeypatch, platform):
    def run(command, **_):
        ran.append(tuple(word for word in command if word != "sudo"))
        return subprocess.CompletedProcess(command, status, "", "denied")

    monkeypatch.setattr(subprocess, "run", run)
    recipe, ran, status = platform.recipe(service, tmp_path), [], 1
    with pytest.raises(SwarmError, match="denied"):
        installer.install(recipe)
    assert not installer.remove(recipe)
    ran, status = [], 0
    installer.install(recipe)
    assert recipe.file.read_text(recipe.encoding) == recipe.text
    assert installer.remove(recipe) and not recipe.file.exists()
    assert ran == [*recipe.install, *recipe.stop, *recipe.remove]
