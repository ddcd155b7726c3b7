"""Keep a test's items running side by side, in a way that a retry can repeat.

Which item comes next depends on the scores that are in by then, and so on timing. A *journal* holds
that order: ``-n`` where n items were drawn, and ``k`` where the score of the kth was recorded. A
retry that follows it draws the same items, whose samples the harness then reuses.
"""

from collections import deque
from collections.abc import Iterable

from jirt.harness.plans import Plan, Test
from jirt.io.logs.runs import Tally

# Items run at once. A provider's batch mode allows thousands, which would leave nothing to save.
_MOST_AT_FIRST = 64


class Driver:
    def __init__(self, plan: Plan, test: Test, earlier: Iterable[int] = ()) -> None:
        self._plan, self._test, self._script = plan, test, deque(earlier)
        self._turns: dict[str, int] = {}
        self._arrived: dict[int, list[Tally]] = {}  # by turn, until they are recorded
        self.asked: list[str] = []
        self.skipped: list[str] = []
        self.journal: list[int] = []

    @property
    def outstanding(self) -> int:
        return len(self.asked) - len(self._test.items)

    def receive(self, item: str, tallies: list[Tally]) -> None:
        self._arrived[self._turns[item]] = tallies

    def advance(self, room: int, may_draw: bool) -> list[str]:
        """Record what has arrived. If it `may_draw`, return up to `room` items to start."""
        before = len(self.asked)
        while self._script and self._follow(self._script[0], may_draw):
            self._script.popleft()
        if not self._script:
            for turn in list(self._arrived):
                self._record(turn)
            room -= len(self.asked) - before
            if self._plan.may_stop_early:
                room = min(room, max(_MOST_AT_FIRST, len(self.asked) // 2) - self.outstanding)
            if may_draw and room > 0:
                self._draw(room)
        return self.asked[before:]

    def _follow(self, step: int, may_draw: bool) -> bool:
        """Whether the step is taken. A journal that does not fit this test is dropped."""
        if step in self._arrived:
            self._record(step)
            return True
        if step < 0 and may_draw and self._draw(-step) == -step:
            return True
        if not 0 <= step < len(self.asked) or self.asked[step] in self._test.items:
            self._script.clear()
        return False

    def _draw(self, count: int) -> int:
        items = self._test.draw(count)
        self._turns |= {x: k for k, x in enumerate(items, len(self.asked))}
        self.asked += items
        self.journal += [-len(items)] if items else []
        return len(items)

    def _record(self, turn: int) -> None:
        tallies, item = self._arrived.pop(turn), self.asked[turn]
        self._plan.record(self._test, item, tallies)
        if any(trials for _, trials in tallies):
            self.journal.append(turn)
        else:  # A retry runs it again, and its score must not change the draws that came after.
            self.skipped.append(item)
