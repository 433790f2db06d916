"""Races two commands through a running `regatta up`, with nothing of Regatta's but its protos.

    pip install grpcio grpcio-tools
    REGATTA_TOKEN=$(cat TOKEN_FILE) python race.py 127.0.0.1:7420    # in a git repository
"""

import os
import subprocess
import sys
from pathlib import Path

import grpc

sys.path.append(str(Path(__file__).parent.parent / "proto"))
messages, services = grpc.protos_and_services("regatta/v1/scheduler.proto")


def git(*args: str) -> str:
    return subprocess.check_output(["git", *args], text=True).strip()


def main(address: str) -> int:
    scheduler = services.SchedulerServiceStub(grpc.insecure_channel(address))
    token = [("authorization", f"Bearer {os.environ['REGATTA_TOKEN']}")]
    commands = ["echo goodbye > greeting.txt", "echo hello > greeting.txt"]
    attempts = [{"agent": {"name": "cmd", "command": it}} for it in commands]
    spec = {
        "source": {"path": git("rev-parse", "--show-toplevel")},
        "base": git("rev-parse", "HEAD"),
        "checks": ["grep -q hello greeting.txt"],
        "tasks": [{"prompt": "Add a greeting", "attempts": attempts}],
    }
    mission = scheduler.SubmitMission(messages.SubmitMissionRequest(spec=spec), metadata=token)

    watch = messages.WatchMissionRequest(mission_id=mission.id)
    for update in scheduler.WatchMission(watch, metadata=token):
        if update.HasField("mission"):
            mission = update.mission
        else:
            print(update.event.WhichOneof("detail"), update.event.attempt_id)

    task = mission.tasks[0]
    print(f"{task.winner} won, and is on {mission.branch}" if task.winner else task.verdict.reason)
    return 0 if task.winner else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
