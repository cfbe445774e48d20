"""Seeded families of random models, each built around one thing that troubles a fitter."""

import numpy as np
from builders import histosys, modifier, normsys, sample, workspace
from scipy.special import ndtr


def _factors(*names):
    return [modifier(name, "normfactor") for name in names]


def _one_channel(rng, signal, backgrounds, settings=()):
    observed = rng.poisson(np.sum([entry["data"] for entry in backgrounds], axis=0))
    return workspace({"SR": [signal, *backgrounds]}, {"SR": observed}, settings)


def _signal(rng, background, *modifiers):
    yields = np.sqrt(background + 1) * rng.uniform(0.1, 1, len(background))
    return sample("signal", yields, *_factors("mu"), *modifiers)


def _shift(name, yields, up, down):
    return histosys(name, (yields * (1 + up)).tolist(), (yields * (1 + down)).tolist())


def products(rng, least=2.0, upper=None):
    """The ABCD method: free factors multiply, and the signal leaks into the control regions."""
    a, b, c = least * 10 ** rng.uniform(0, 0.7), *10 ** rng.uniform(-0.1, 0.7, 2)
    regions = {"A": ["n"], "B": ["n", "b"], "C": ["n", "c"], "D": ["n", "b", "c"]}
    leaks = [1, *rng.uniform(0.02, 0.3, 2), rng.uniform(0, 0.05)]
    closure = [normsys("closure", 1.2, 0.8)] * (rng.random() < 0.4)
    channels = {
        region: [
            sample("signal", leak, *_factors("mu")),
            sample("qcd", 1.0, *_factors(*names), *closure * (region == "A")),
        ]
        for (region, names), leak in zip(regions.items(), leaks, strict=True)
    }
    counts = np.maximum(rng.poisson([a, a * b, a * c, a * b * c]), 1)
    settings = [{"name": name, "bounds": [[0, upper]]} for name in "nbc" if upper]
    return workspace(channels, dict(zip(regions, counts, strict=True)), settings)


def wide_bounds(rng):
    """So few events that a factor often runs to its distant bound, or to infinity."""
    return products(rng, least=0.5, upper=[None, 1e3, 1e6, 1e10][rng.integers(4)])


def empty_bins(rng):
    """Rates of about one event or less, which an additive systematic can take below zero."""
    bins = rng.integers(2, 5)
    yields = 10 ** rng.uniform(-1.5, 0.5, (2, bins))
    up = rng.normal(0, 0.6, (2, bins))
    first = [_shift("a", yields[0], up[0], -up[0]), normsys("c", 1.3, 0.75)]
    errors = (yields[1] * rng.uniform(0.3, 1, bins)).tolist()
    kind = str(rng.choice(["shapesys", "staterror"]))
    second = [_shift("b", yields[1], up[1], -0.8 * up[1]), modifier("mc", kind, errors)]
    backgrounds = [sample("one", yields[0], *first), sample("two", yields[1], *second)]
    return _one_channel(rng, _signal(rng, yields.sum(axis=0)), backgrounds)


def negative_signal(rng):
    """Interference, or a disappearance: some POI values make the counts impossible."""
    bins = rng.integers(1, 4)
    yields = 10 ** rng.uniform(0.2, 1.2, bins)
    signs = np.where(np.arange(bins) == 0, -1, rng.choice([-1, 1], bins))
    signal = sample("signal", signs * yields * rng.uniform(0.1, 0.4, bins), *_factors("mu"))
    up = rng.normal(0, 0.15, bins)
    modifiers = [normsys("a", 1.15, 0.9), _shift("b", yields, up, -up)]
    chosen = [entry for entry in modifiers if rng.random() < 0.6]
    return _one_channel(rng, signal, [sample("background", yields, *chosen)])


def covariance(rng):
    """A simplified likelihood: one histosys for each eigenvector of the yields' covariance."""
    bins = rng.integers(3, 7)
    yields = 10 ** rng.uniform(-1, 2, bins)
    errors = yields * np.minimum(rng.uniform(0.3, 1.2, bins) * yields**-0.35, 1.5)
    correlation = np.corrcoef(rng.normal(size=(bins, bins + 3)))
    values, vectors = np.linalg.eigh(correlation * np.outer(errors, errors))
    shifts = (vectors * np.sqrt(values)).T / yields
    modifiers = [_shift(f"e{i}", yields, shift, -shift) for i, shift in enumerate(shifts)]
    return _one_channel(rng, _signal(rng, yields), [sample("background", yields, *modifiers)])


def _systematics(rng, yields, variations, *others):
    """Two backgrounds that share three systematics. `variations` gives their up and down shifts."""
    backgrounds = []
    for i, nominal in enumerate(yields):
        modifiers = list(others) if i == 0 else []
        for name in rng.choice(list("abc"), 2, replace=False).tolist():
            if rng.random() < 0.5:
                modifiers.append(normsys(name, *np.exp(variations(1))[:, 0].tolist()))
            else:
                modifiers.append(_shift(name, nominal, *variations(len(nominal))))
        backgrounds.append(sample(f"background{i}", nominal, *modifiers))
    signal = _signal(rng, yields.sum(axis=0), normsys("a", 1.1, 0.92))
    return _one_channel(rng, signal, backgrounds)


def same_sided(rng):
    """Up and down variations that move a yield the same way, which gives two minima each."""
    yields = 10 ** rng.uniform(0.3, 1.7, (2, rng.integers(2, 5)))
    return _systematics(rng, yields, lambda n: rng.normal(0, 0.2, n) * rng.uniform(0.3, 1, (2, n)))


def huge(rng):
    """Variations of 100 % and more, far from symmetric."""
    yields = 10 ** rng.uniform(0, 1.5, (2, rng.integers(2, 5)))
    sides = np.array([[1], [-1]])
    return _systematics(
        rng, yields, lambda n: sides * rng.normal(0, 1.2, n) * rng.uniform(0.3, 1, (2, n))
    )


def large_counts(rng):
    """Up to 10**8 events, so that the data constrain the systematics far below their priors."""
    yields = 10 ** (rng.uniform(3, 7) + rng.uniform(0, 1, (2, rng.integers(4, 7))))
    sides = np.array([[1], [-1]])
    return _systematics(
        rng,
        yields,
        lambda n: sides * rng.normal(0, 0.05, n) * rng.uniform(0.7, 1, (2, n)),
        *_factors("k"),
    )


def ordinary(rng):
    """Modest, nearly symmetric systematics, where every shortcut should stay in use."""
    yields = 10 ** rng.uniform(0.3, 2, (2, bins := rng.integers(2, 4)))
    sides = np.array([[1], [-1]])
    errors = (yields[0] * rng.uniform(0.03, 0.2, bins)).tolist()
    return _systematics(
        rng,
        yields,
        lambda n: sides * rng.normal(0, 0.12, n) * rng.uniform(0.7, 1, (2, n)),
        modifier("mc", "staterror", errors),
    )


def mild_shapes(rng, bins=14):
    """Nine shape systematics of 3 to 8 %, whose variations are noise, as from few MC events."""
    main = rng.uniform(10, 100) * np.exp(-0.25 * np.arange(bins))
    minor, size = 0.1 * main[::-1], rng.uniform(0.03, 0.08)

    def shapes(yields, count):
        return [_shift(f"s{i}", yields, *rng.normal(0, size, (2, bins))) for i in range(count)]

    peaks = np.sqrt(main) * rng.uniform(0, 0.7, bins)
    backgrounds = [
        sample("main", main, *_factors("k"), *shapes(main, 9)),
        sample("minor", minor, normsys("c", 1.5, 0.6), *shapes(minor, 5)),
    ]
    signal = sample("signal", peaks, *_factors("mu"), *shapes(peaks, 1))
    return _one_channel(rng, signal, backgrounds)


def peak(rng, bins=8):
    """A bump hunt: the signal's position and width are uncertain by about its own width."""
    edges, centre, width = (
        np.arange(bins + 1.0),
        bins * rng.uniform(0.4, 0.6),
        rng.uniform(0.5, 1.2),
    )
    yields = np.geomspace(1, 0.15, bins) * 10 ** rng.uniform(1, 2.7)

    def bump(shift=0.0, stretch=1.0):
        return yields[bins // 2] ** 0.5 * np.diff(ndtr((edges - centre - shift) / width / stretch))

    shift, stretch = width * rng.uniform(0.3, 3), rng.uniform(1.1, 2)
    changes = [histosys("scale", bump(shift), bump(-shift))]
    changes += [histosys("width", bump(0, stretch), bump(0, 1 / stretch))] * (rng.random() < 0.5)
    slopes = 0.02 * np.cos(rng.uniform(0, 4, (bins * bins // 16, 1)) * edges[1:] / bins + 1)
    shifts = [_shift(f"s{i}", yields, slope, -slope) for i, slope in enumerate(slopes)]
    signal = sample("signal", bump(), *_factors("mu"), *changes)
    return _one_channel(rng, signal, [sample("background", yields, *shifts)])


def large_peak(rng):
    return peak(rng, bins=20)


def _many_systematics(rng, name, nominal):
    """Twenty-four modest variations, of which some are one-sided or same-sided."""
    modifiers = []
    for i in range(24):
        size = 1 if i % 3 == 0 else len(nominal)
        up = rng.normal(0, 0.06, size)
        down = -up * rng.normal(0.7, 0.6, size)
        if size == 1:
            modifiers.append(normsys(f"s{i}", float(np.exp(up[0])), float(np.exp(down[0]))))
        else:
            modifiers.append(_shift(f"s{i}", nominal, up, down))
    return sample(name, nominal, *modifiers)


def large(rng, *others):
    """Like a published search: three backgrounds, of which one is normalised in a control bin."""
    yields = 10 ** rng.uniform(-0.2, 1, (3, 7))
    yields[0, 0] = rng.uniform(50, 300)
    backgrounds = [_many_systematics(rng, f"b{i}", nominal) for i, nominal in enumerate(yields)]
    backgrounds[0]["modifiers"] += _factors("k")
    signal = _signal(rng, yields.sum(axis=0) * (np.arange(7) > 0))
    return _one_channel(rng, signal, [*backgrounds, *others])


def volatile(rng):
    """The same with two negligible samples, whose few MC events give them huge systematics."""
    rare = []
    for i in range(2):
        nominal = 10 ** rng.uniform(-2, -0.5) * (np.arange(7) == rng.integers(7))
        names = [f"s{n}" for n in rng.choice(24, 7, replace=False)]
        factors = np.exp([rng.uniform(0.3, 1.3, 5), -rng.uniform(0.5, 4, 5)]).T
        modifiers = [
            normsys(n, *rng.permutation(f).tolist()) for n, f in zip(names, factors, strict=False)
        ]
        modifiers += [_shift(name, nominal, -0.9, 0.9) for name in names[5 : 5 + 2 * i]]
        rare.append(sample(f"rare{i}", nominal, *modifiers))
    return large(rng, *rare)


FAMILIES = {
    family.__name__: family
    for family in (
        ordinary, products, wide_bounds, empty_bins, negative_signal, covariance, same_sided, huge,
        large_counts, mild_shapes, peak, large, volatile, large_peak,
    )
}  # fmt: skip
