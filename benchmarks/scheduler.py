"""Picks under each scheduler: five robots of 80 picks a minute, at four loads. Everything is simulated."""

import argparse

import numpy as np

from hsirgb.bench.picking import arrivals, play
from hsirgb.picking.ledger import Ledger
from hsirgb.site.config import load_settings
from hsirgb.site.plant import Robot
from hsirgb.site.settings import Settings

SPEED_MM_S, PICKS_PER_S, LOADS = 400.0, 80 / 60, (0.7, 1.0, 1.3, 1.6)
MATERIALS = ["PET", "PP", "PE", "PS", "PAPER", "ALU"]
RULES = ("fifo", "shortest", "lookahead")
LAYOUTS = ("one chute", "six bins", "three bins")


def settings_for(layout: str, rule: str) -> Settings:
    """Each robot has one chute for everything, a bin for each material, or bins for three of the six."""
    settings = load_settings({}, ["plant=reference", f"picking.scheduler={rule}"]).model_dump()
    for number, robot in enumerate(settings["plant"]["belt"]["robots"]):
        order = np.roll(MATERIALS, -2 * number).tolist()
        places = [(x, y) for x in (0, -220, 220) for y in (robot["chute_mm"][1], -robot["chute_mm"][1])]
        if layout != "one chute":
            robot["bins"] = dict(zip(order[: 6 if layout == "six bins" else 3], places, strict=False))
        robot["speed_mm_s"] = rated_speed(Robot(**robot))
    return Settings(**settings)


def rated_speed(robot: Robot) -> float:
    """The speed that gives 80 picks a minute when objects are taken as they come, anywhere in the zone."""
    rng = np.random.default_rng(0)
    drops = np.array([robot.drop_mm(name) for name in robot.bins or MATERIALS])
    objects = rng.uniform((robot.from_x_mm, -360), (robot.to_x_mm, 360), (5000, 2))
    one_way_mm = np.linalg.norm(objects - rng.choice(drops, len(objects)), axis=1).mean()
    return float(2 * one_way_mm / (1 / PICKS_PER_S - robot.grip_s - robot.release_s))


def most_possible(settings: Settings, objects: list[tuple[float, float, str]], seconds: float) -> int:
    """A bound that no schedule passes: each object costs at least its way to its bin and from the nearest bin."""
    robots, least_s = settings.plant.belt.robots, []
    for _, y_mm, material in objects:
        costs = [
            (abs(drop[1] - y_mm) + min(abs(y - y_mm) for _, y in (r.bins or {"": r.chute_mm}).values())) / r.speed_mm_s
            + r.grip_s
            + r.release_s
            for r in robots
            if (drop := r.drop_mm(material))
        ]
        least_s.append(min(costs))
    zone_s = (robots[0].to_x_mm - robots[0].from_x_mm) / SPEED_MM_S
    return int(np.searchsorted(np.cumsum(np.sort(least_s)), len(robots) * (seconds + zone_s + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    args = parser.parse_args()
    print("| layout | load | " + " | ".join(RULES) + " | gain | worst seed | bound |")
    for layout in args.layouts:
        settings = {rule: settings_for(layout, rule) for rule in RULES}
        for load in LOADS:
            picks, bound, offered = [], 0, 0
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                objects = arrivals(load * 5 * PICKS_PER_S, args.seconds, 800, MATERIALS, seed)
                picks.append([len(list(play(Ledger(settings[rule]), objects, SPEED_MM_S))) for rule in RULES])
                bound = bound + most_possible(settings["fifo"], objects, args.seconds)
                offered = offered + len(objects)
            totals = np.sum(picks, axis=0)
            rival = totals[:2].argmax()
            worst = min(seed[2] / seed[rival] for seed in picks)
            gains = [f"{ratio - 1:+.1%}" for ratio in (totals[2] / totals[rival], worst, bound / totals[rival])]
            print(
                "|",
                " | ".join([layout, f"{load:.0%}", *(f"{n / offered:.1%}" for n in totals), *gains]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
