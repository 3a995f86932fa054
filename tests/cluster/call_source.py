"""A task source for tests."""

from pipeline.cluster.executor import execute_tasks
from pipeline.cluster.tasks import Task

ACCEPT_ANY_WORKER = Task(int, ())


class CallSource:
    """Calls `function` on each of `values`, and passes each result to `on_result`."""

    def __init__(self, function, values, on_result=lambda result: None):
        self.tasks = (Task(function, (value,)) for value in values)
        self.on_result = on_result
        self.results = {}
        self.messages = []

    def get_next_task(self, thread_count):
        return next(self.tasks, None)

    def record_result(self, task, result):
        assert task.arguments[0] not in self.results
        self.results[task.arguments[0]] = result
        self.on_result(result)

    def run(self, pool, validation=ACCEPT_ANY_WORKER):
        execute_tasks(pool, self, validation, self.messages.append)
        return self.results

    def count_messages(self, text):
        return sum(text in message for message in self.messages)
