"""A typed client for the HTTP API. It imports neither torch nor Ray."""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any, Self
from urllib.parse import quote

import httpx

from hsirgb.picking.targets import BeltStatus, Claim, HistoryPage, Outcome, Target, all_pages
from hsirgb.pipeline.health import Health, Models
from hsirgb.site.settings import Recipe

RETRY_PAUSE_S, ROLLOUT_S = 0.05, 30.0


class ApiError(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{status}: {detail}")
        self.status, self.detail = status, detail


class Client:
    """One belt of a cell. Every request is safe to repeat, so one whose connection breaks is sent again."""

    def __init__(self, url: str, token: str, belt: str = "main", timeout_s: float = 5.0, retries: int = 3) -> None:
        self.belt, self.timeout_s, self.retries = belt, timeout_s, retries
        self._path = f"/v1/belts/{quote(belt, safe='')}"
        # A proxy from the environment must not see the token.
        self._http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token.strip()}"}, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def status(self) -> BeltStatus:
        belts = {belt["name"]: belt for belt in self._send("GET", "/v1/belts").json()}
        if self.belt not in belts:
            raise ApiError(404, f"there is no belt {self.belt}; this cell has {', '.join(belts)}")
        return BeltStatus(**belts[self.belt])

    def targets(self) -> list[Target]:
        return [Target(**target) for target in self._send("GET", f"{self._path}/targets").json()]

    def claim(self, robot: str, wait_s: float = 0.0) -> Claim | None:
        response = self._send(
            "POST", f"{self._path}/robots/{quote(robot, safe='')}/claim", wait_s, params={"wait_s": wait_s}
        )
        return Claim(**response.json()) if response.status_code == httpx.codes.OK else None

    def report(self, target_id: int, robot: str, outcome: Outcome) -> Target:
        body = {"robot": robot, "outcome": outcome}
        return Target(**self._send("POST", f"{self._path}/targets/{target_id}/result", json=body).json())

    def set_bin_full(self, robot: str, bin_name: str, full: bool = True) -> None:
        self._send("PUT", f"{self._path}/robots/{quote(robot, safe='')}/bins", json={"bin": bin_name, "full": full})

    def recipe(self) -> Recipe:
        return Recipe(**self._send("GET", f"{self._path}/recipe").json())

    def set_recipe(self, recipe: Recipe) -> None:
        self._send("PUT", f"{self._path}/recipe", json=recipe.model_dump())

    def health(self) -> Health:
        return Health(**self._send("GET", f"{self._path}/health").json())

    def models(self) -> Models:
        return Models(**self._send("GET", "/v1/models").json())

    def roll_out(self, back: bool = False) -> Models:
        """Make the site's models live or, with `back`, the ones before. A rollback is not sent again."""
        path, attempt = ("/v1/models/rollback", self.retries) if back else ("/v1/models/rollout", 0)
        return Models(**self._send("POST", path, ROLLOUT_S, attempt).json())

    def scale(self, replicas: int) -> Models:
        return Models(**self._send("PUT", "/v1/models/replicas", json={"replicas": replicas}).json())

    def history(self, **filters: str) -> Iterator[Target]:
        """Filter by material, state, robot, since and until."""

        def page_after(after: int) -> HistoryPage:
            response = self._send("GET", f"{self._path}/history", params=filters | {"after": after, "limit": 1000})
            return HistoryPage(**response.json())

        return chain.from_iterable(all_pages(page_after))

    def events(self) -> Iterator[Target]:
        """Each target as it changes, from now on."""
        with self._http.stream("GET", f"{self._path}/events", timeout=self.timeout_s + 10) as response:
            if response.is_error:
                raise ApiError(response.status_code, response.read().decode())
            for line in response.iter_lines():
                if line.startswith("data: "):
                    yield Target.model_validate_json(line.removeprefix("data: "))

    def _send(self, method: str, path: str, wait_s: float = 0.0, attempt: int = 0, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, timeout=self.timeout_s + wait_s, **options)
        except httpx.TransportError:
            if attempt >= self.retries:
                raise
            time.sleep(RETRY_PAUSE_S * 2**attempt)
            return self._send(method, path, wait_s, attempt + 1, **options)
        if response.is_error:
            raise ApiError(response.status_code, response.text)
        return response
