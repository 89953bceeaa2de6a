"""A small forecasting agent records 200 cycles, then is explained, scored, proved and verified.

    python examples/forecaster.py FOLDER

It needs no network: the weather is simulated, and the same on every run.
"""

import random
import shlex
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

from tracekeep.ledger import Ack, Ledger, tool

AGENT = "rain_forecaster"
DAYS = 200


class Weather:
    """Damp air makes rain likelier. The gauge is sometimes out of order."""

    def __init__(self) -> None:
        self._random = random.Random(7)
        self._humidity = 0

    def next_day(self) -> int:
        self._humidity = self._random.randint(20, 99)
        return self._humidity

    def rained(self) -> bool | None:
        rained = self._random.random() < (self._humidity / 100) ** 2
        return None if self._random.random() < 0.05 else rained


class Forecaster:
    """It learns how often rain has followed days as humid as today."""

    def __init__(self) -> None:
        self._history: dict[int, list[bool]] = {}

    @tool(omit=["self"])
    def similar_days(self, humidity: int) -> dict[str, int]:
        days = self._history.get(humidity // 20, [])
        return {"days": len(days), "rainy": sum(days)}

    def live_a_day(self, ledger: Ledger, day: date, weather: Weather) -> Ack:
        question = f"Will it rain on {day}?"
        with ledger.cycle(AGENT, str(day)) as cycle:
            humidity = weather.next_day()
            cycle.observing("Morning reading", {"humidity": humidity}, source="hygrometer")
            past = self.similar_days(humidity)
            probability = round((past["rainy"] + 1) / (past["days"] + 2), 3)
            # With little to go on it weighs nothing else, and the score will say so.
            weighed = ["the same as yesterday", "even odds"] if past["days"] >= 3 else []
            cycle.thinking(
                f"It rained on {past['rainy']} of {past['days']} days like this one",
                alternatives=weighed,
            )
            forecast = cycle.forecast(question, probability)

            rained = weather.rained()
            if rained is not None:
                cycle.resolve(question, rained, source="rain gauge")
                cycle.reflecting(f"Off by {abs(probability - rained):.2f}")
                self._history.setdefault(humidity // 20, []).append(rained)
        return forecast


def show(folder: Path, *arguments: str) -> None:
    print(f"\n$ tracekeep {shlex.join(arguments)}", flush=True)
    command = [sys.executable, "-m", "tracekeep", "--data", "data", *arguments]
    subprocess.run(command, cwd=folder, check=True)


def main(folder: Path) -> None:
    if (folder / "data").exists():
        sys.exit(f"{folder} has been used; give a new folder")
    forecaster, weather = Forecaster(), Weather()
    with Ledger(folder / "data") as ledger:
        for number in range(DAYS):
            last = forecaster.live_a_day(ledger, date(2026, 1, 1) + timedelta(number), weather)
        (folder / "log.key").write_text(ledger.key())
    print(f"{AGENT} recorded {DAYS} cycles.")

    show(folder, "ledger", "why", last.record_id)
    show(folder, "score", AGENT)
    show(folder, "prove", last.record_id, "--upstream", "-o", "forecast.proof")
    show(folder, "verify", "forecast.proof", "--key", "log.key")
    show(folder, "ledger", "export", AGENT, "public")
    show(folder, "verify", "public", "--key", "log.key")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
