"""The likelihood of a pyhf workspace, written out from CERN-OPEN-2012-016."""

import numpy as np

from .tape import MULTIPLY_ADD, Tape


def likelihood(spec):
    """Bins are named by their number, and auxiliary data after their parameter."""
    tape, bins = Tape(), 0
    for channel in sorted(spec["channels"], key=lambda channel: channel["name"]):
        for b in range(len(channel["samples"][0]["data"])):
            tape.count(bins, sum(_yield(tape, channel, s, b) for s in channel["samples"]))
            bins += 1
    for setting in spec["measurements"][0]["config"]["parameters"]:
        tape.ranges[setting["name"]][1:3] = setting["bounds"][0]
    return tape


def _yield(tape, channel, sample, b):
    nominal = value = sample["data"][b]
    for modifier in sorted(sample["modifiers"], key=lambda m: m["type"] != "histosys"):
        name, data = modifier["name"], modifier["data"]
        match modifier["type"]:
            case "histosys":
                up, down = data["hi_data"][b] - nominal, data["lo_data"][b] - nominal
                alpha = tape.normal(name)
                value = tape.record(MULTIPLY_ADD, alpha, (up - down) / 2, value)
                if abs(up + down) > 1e-12 * abs(up):
                    value = tape.record(
                        MULTIPLY_ADD, rounded_size(tape, alpha), (up + down) / 2, value
                    )
            case "normsys":
                value = value * _normsys(tape, tape.normal(name), data["hi"], data["lo"])
            case "normfactor":
                value = value * tape.free(name)
            case "shapefactor":
                value = value * tape.free(f"{name}[{b}]")
            case "shapesys":
                value = value * tape.gamma(f"{name}[{b}]", (nominal / data[b]) ** 2)
            case "staterror":
                sharing = [
                    (s["data"][b], m["data"][b] ** 2)
                    for s in channel["samples"]
                    for m in s["modifiers"]
                    if m["name"] == name
                ]
                total, variance = np.sum(sharing, axis=0)
                value = value * tape.normal(f"{name}[{b}]", 1.0, variance**0.5 / total, low=0.0)
    return value


def rounded_size(tape, alpha):
    inside = tape.polynomial(alpha * alpha, [3 / 8, -10 / 8, 15 / 8, 0.0])
    return tape.where_inside(alpha, inside, tape.size(alpha))


def _normsys(tape, alpha, hi, lo):
    powers = np.arange(6.0, 0, -1)
    rows, targets = [], []
    for x, end in ((1.0, hi), (-1.0, lo)):
        rows += [x**powers, powers * x ** (powers - 1), powers * (powers - 1) * x**powers]
        targets += [end - 1, x * end * np.log(end), end * np.log(end) ** 2]
    inside = tape.polynomial(alpha, [*np.linalg.solve(rows, targets), 1.0])
    exponent = tape.record(
        MULTIPLY_ADD, alpha, np.log(hi / lo) / 2, tape.size(alpha) * (np.log(hi * lo) / 2)
    )
    return tape.where_inside(alpha, inside, tape.exp(exponent))
