"""An agent on the HTTP API, with only the standard library.

Run it twice, or kill it halfway and run it again: the post is made once.

    WRITEPROOF_TOKEN=... python3 agent.py launch "We launched"
"""

import json
import os
import sys
import time
from http import HTTPStatus
from http.client import HTTPException
from typing import TypedDict
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("WRITEPROOF_URL", "http://127.0.0.1:8422")
WAIT_SECONDS = 10
PATIENCE_SECONDS = 120


class Intent(TypedDict):
    key: str
    operation: str
    body: dict[str, str]


class Verdict(TypedDict):
    status: str
    next: str
    summary: str


def write(token: str, target: str, intent: Intent) -> Verdict:
    """Send an intent until its task is final or waits for a person."""
    request = Request(
        f"{URL}/v1/targets/{target}/intents",
        data=json.dumps(intent).encode(),
        headers={
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Prefer": f"wait={WAIT_SECONDS}",
        },
    )
    deadline = time.monotonic() + PATIENCE_SECONDS
    # Whatever went wrong, the same request is safe to send again.
    while time.monotonic() < deadline:
        try:
            with urlopen(request, timeout=2 * WAIT_SECONDS) as response:
                if response.status == HTTPStatus.OK:
                    verdict: Verdict = json.load(response)
                    return verdict
        except HTTPError as error:
            if error.code < 500 and error.code != HTTPStatus.TOO_MANY_REQUESTS:
                problem = json.load(error)
                sys.exit(f"{problem['title']}: {problem['detail']}")
            print(f"{error}; sending again", file=sys.stderr)
        except (OSError, HTTPException) as error:
            print(f"{error}; sending again", file=sys.stderr)
        time.sleep(1)
    sys.exit("No verdict yet. Run this again with the same arguments.")


def main() -> int:
    token = os.environ.get("WRITEPROOF_TOKEN")
    if len(sys.argv) != 3 or not token:
        sys.exit("usage: WRITEPROOF_TOKEN=... agent.py SLUG TITLE")
    slug, title = sys.argv[1:]
    # The key comes from the work itself, so that it is the same after a restart.
    intent: Intent = {
        "key": f"post-{slug}",
        "operation": "create_post",
        "body": {"slug": slug, "title": title, "markdown": "Hello."},
    }
    verdict = write(token, "blog", intent)
    print(f"{verdict['status']}: {verdict['summary']}")
    return 0 if verdict["next"] == "done" else 1


if __name__ == "__main__":
    sys.exit(main())
