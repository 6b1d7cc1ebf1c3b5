"""Near-infrared reflectance, built from each material's known absorption bands."""

import numpy as np

WAVELENGTHS_NM = np.linspace(960, 1716, 64)
BELT_REFLECTANCE = np.linspace(0.04, 0.05, len(WAVELENGTHS_NM)).astype(np.float32)

# Centre and width in nm, and absorbance. They are the second and first overtones and the combination bands of
# C-H (aromatic near 1140 and 1670 nm, aliphatic near 1200 and 1720 nm), and of O-H near 1450 nm.
ABSORPTION = {
    "PET": [(1128, 14, 0.10), (1172, 16, 0.06), (1415, 22, 0.10), (1660, 14, 0.55), (1705, 16, 0.22)],
    "PE": [(1040, 18, 0.04), (1170, 16, 0.12), (1213, 16, 0.48), (1392, 14, 0.22), (1420, 20, 0.28),
           (1540, 14, 0.08), (1730, 24, 0.9)],
    "PP": [(1152, 12, 0.16), (1193, 14, 0.45), (1218, 14, 0.25), (1372, 16, 0.22), (1396, 22, 0.30),
           (1632, 12, 0.06), (1706, 18, 0.9)],
    "PS": [(1143, 13, 0.30), (1205, 18, 0.13), (1372, 18, 0.08), (1412, 18, 0.10), (1645, 14, 0.25), (1682, 16, 0.85)],
    "PAPER": [(1205, 34, 0.08), (1365, 20, 0.07), (1470, 48, 0.42), (1580, 52, 0.26)],
    "ALU": [],
    "PMMA": [(1120, 12, 0.08), (1175, 16, 0.38), (1365, 20, 0.30), (1425, 20, 0.16), (1625, 12, 0.2), (1675, 20, 0.9)],
}  # fmt: skip
WATER = [(970, 30, 0.02), (1195, 40, 0.05), (1450, 50, 0.5)]
LEVEL = {"PET": 0.3, "PE": 0.55, "PP": 0.5, "PS": 0.6, "PAPER": 0.6, "ALU": 0.4, "PMMA": 0.45}
CARBON_BLACK = 0.075  # it absorbs nearly everything, and the polymer's own bands with it


def _absorbance(bands: list[tuple[int, int, float]]) -> np.ndarray:
    peaks = (depth * np.exp(-0.5 * ((WAVELENGTHS_NM - centre) / width) ** 2) for centre, width, depth in bands)
    return sum(peaks, np.zeros_like(WAVELENGTHS_NM))


def reflectance(polymer: str, rng: np.random.Generator, black: bool = False) -> np.ndarray:
    """One object's spectrum, with its own wall thickness, slope and dampness."""
    thickness = rng.uniform(0.4, 1.4) * (0.04 if black else 1)
    absorbance = thickness * _absorbance(ABSORPTION[polymer]) + rng.exponential(0.03) * _absorbance(WATER)
    slope = 1 + rng.normal(0, 0.08) * np.linspace(-1, 1, len(WAVELENGTHS_NM))
    level = CARBON_BLACK * rng.uniform(0.95, 1.15) if black else LEVEL[polymer] * rng.uniform(0.7, 1.2)
    return (level * slope * np.exp(-absorbance)).astype(np.float32)
