"""Temporal's side of the `jobs` benchmark: workflows of one activity that does nothing.

Usage: workflows.py ADDRESS SUBMITTERS WORKFLOWS LONE_WORKFLOWS
"""

import asyncio
import json
import sys
import time
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "bench"
PAUSE = 0.05
starts: asyncio.Queue[float] = asyncio.Queue()


@activity.defn
async def nothing() -> None:
    starts.put_nowait(time.perf_counter())


@workflow.defn
class OneActivity:
    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity(nothing, start_to_close_timeout=timedelta(seconds=60))


async def main(address: str, submitters: int, workflows: int, lone: int) -> None:
    client = await Client.connect(address)

    async def submit(count: int) -> None:
        for _ in range(count):
            await client.start_workflow(OneActivity.run, id=str(uuid.uuid4()), task_queue=QUEUE)

    runner = UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue=QUEUE, workflows=[OneActivity], activities=[nothing], workflow_runner=runner):
        await submit(1)
        await starts.get()
        seconds = []
        for _ in range(lone):
            await asyncio.sleep(PAUSE)
            start = time.perf_counter()
            await submit(1)
            seconds.append(await starts.get() - start)
        start = time.perf_counter()
        await asyncio.gather(*(submit(workflows // submitters) for _ in range(submitters)))
        for _ in range(workflows):
            await starts.get()
        rate = workflows / (time.perf_counter() - start)
    print(json.dumps({"missions_a_second": rate, "jobs_a_second": rate, "seconds": seconds}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])))
