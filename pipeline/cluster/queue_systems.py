"""The supported job queue systems: how each one lists jobs, and how to parse its output.

The parsers skip lines that they do not recognise, because a site's wrapper may print banners. They translate job
states to Slurm's names, with HELD and ERROR added for listed jobs that will never start.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

# In these states, a lost worker may have been killed by its own task.
UNINTERRUPTED_STATES = {"RUNNING", "FAILED", "OUT_OF_MEMORY"}
TERMINAL_STATES = {"BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE", "ERROR", "FAILED", "HELD"}
TERMINAL_STATES |= {"NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "SPECIAL_EXIT", "TIMEOUT"}


class JobStatus(NamedTuple):
    state: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.state.lower()} ({self.reason})" if self.reason else self.state.lower()


def _parse_squeue_output(output: str) -> dict[str, JobStatus]:
    r"""Map each job ID to its status.

    >>> _parse_squeue_output("Maintenance | Monday\n17|PENDING|Priority")
    {'17': JobStatus(state='PENDING', reason='Priority')}
    """
    rows = (line.split("|", 2) for line in output.splitlines() if line.count("|") >= 2)
    return {job_id: JobStatus(state, "" if reason == "None" else reason) for job_id, state, reason in rows}


def _parse_job_table(output: str, state_pattern: str, states: Mapping[str, str]) -> dict[str, JobStatus]:
    """Map each job ID to its status, for a table whose rows start with the job ID.

    `state_pattern` matches the rest of a row and captures the state code. `states` maps regular expressions for
    codes to states. A job with any other code counts as running.
    """
    statuses = {}
    for job_id, row in re.findall(r"^ *(\d+(?:\.\d+)?)(.*)", output, re.MULTILINE):
        match = re.match(state_pattern, row)
        code = match[1] if match else ""
        state = next((state for pattern, state in states.items() if re.fullmatch(pattern, code)), "RUNNING")
        statuses[job_id] = JobStatus(state, code if state in TERMINAL_STATES else "")
    return statuses


class QueueSystem(NamedTuple):
    """One job queue system.

    Attributes
    ----------
    cluster_class
        The name of its class in dask-jobqueue.
    list_command
        The command that lists the jobs of `{user}`.
    parse_listing
        Parses the output of `list_command`.
    submission_pattern
        Finds `job_id` in the output of the submit command, and `cluster` if Slurm chose another cluster.
        If None, dask-jobqueue's parser is used. For most systems that takes the first digits, even in a banner.
    empty_listing_pattern
        Matches the message with which `list_command` fails when the user has no jobs.
    """

    cluster_class: str
    list_command: tuple[str, ...]
    parse_listing: Callable[[str], dict[str, JobStatus]]
    submission_pattern: str | None = None
    empty_listing_pattern: str | None = None


QUEUE_SYSTEMS = {
    "slurm": QueueSystem(
        "SLURMCluster",
        ("squeue", "--noheader", "--all", "--states=all", "--user={user}", "--format=%i|%T|%r"),
        _parse_squeue_output,
        # The short form is that of `sbatch --parsable`.
        r"(?:Submitted batch job |^)(?P<job_id>\d+)(?:(?: on cluster |;)(?P<cluster>\S+))? *$",
    ),
    "pbs": QueueSystem(
        "PBSCluster",
        ("qstat", "-u", "{user}"),
        partial(
            _parse_job_table,
            state_pattern=r".* ([A-Z]) +\S+ *$",
            states={"Q|W": "PENDING", "H": "HELD", "C|E|F": "COMPLETED"},
        ),
        r"^(?P<job_id>\d+)(?:\.\S+)? *$",
    ),
    "sge": QueueSystem(
        "SGECluster",
        ("qstat", "-u", "{user}"),
        partial(
            _parse_job_table,
            state_pattern=r"(?: +\S+){3} +(\S+)",
            states={"E.*": "ERROR", "d.*": "CANCELLED", ".*qw": "PENDING"},
        ),
        r"(?:Your job |^(?=\d+ *$))(?P<job_id>\d+)",
    ),
    "lsf": QueueSystem(
        "LSFCluster",
        ("bjobs", "-u", "{user}"),
        partial(
            _parse_job_table,
            state_pattern=r" +\S+ +(\S+)",
            states={"PEND": "PENDING", "PSUSP": "HELD", "DONE": "COMPLETED", "EXIT|ZOMBI": "FAILED"},
        ),
        r"Job <(?P<job_id>\d+)>",
        r"No (unfinished )?job found",
    ),
    "oar": QueueSystem(
        "OARCluster", ("oarstat", "-u", "{user}"), partial(_parse_job_table, state_pattern="()", states={})
    ),
    "moab": QueueSystem(
        "MoabCluster",
        ("showq", "-u", "{user}"),
        partial(_parse_job_table, state_pattern=r"\S* +\S+ +(\S+)", states={"Idle": "PENDING", ".*Hold": "HELD"}),
        r"^ *(?:[A-Za-z]+\.)?(?P<job_id>\d+)(?:\.\S+)? *$",
    ),
    "htcondor": QueueSystem(
        "HTCondorCluster",
        ("condor_q", "-nobatch", "{user}"),
        partial(
            _parse_job_table,
            state_pattern=r".*? \d+\+\d\d:\d\d:\d\d +(\S+)",
            states={"I": "PENDING", "H": "HELD", "X": "CANCELLED", "C": "COMPLETED"},
        ),
    ),
}
