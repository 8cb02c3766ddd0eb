"""What cropping gains when the bird is small, on composites: no such real photos are at hand.

python benchmarks/small_subjects.py DATA
"""

import io
import random
import sys
from pathlib import Path

from PIL import Image, ImageFilter

import speciesid
from measure import header, row
from speciesid.taxonomy.names import name_key

FRAME = (3000, 2000)


def composite(bird, scenery, share, chance):
    """A test photo with soft edges, on a corner of a field photo that is enlarged into a blur."""
    frame = Image.open(scenery).crop((45, 45, 90, 75)).resize(FRAME, Image.Resampling.BICUBIC)
    side = round(share * FRAME[0])
    mask = Image.new("L", (side, side))
    mask.paste(255, (side // 20,) * 2 + (side - side // 20,) * 2)
    corner = tuple(chance.randrange(length - side) for length in FRAME)
    frame.paste(Image.open(bird).resize(mask.size), corner, mask.filter(ImageFilter.BoxBlur(9)))
    frame.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def main(data):
    chance = random.Random(0)
    birds = chance.sample(sorted(data.glob("birds525/test/*/*.jpg")), 100)
    scenery = sorted(data.glob("field/unlisted/*/*.jpg"))
    header("The bird's photo spans", "Top-1 with `--no-crop`", "Top-1")
    for share in (0.2, 0.1, 0.05):
        frames = [composite(bird, chance.choice(scenery), share, chance) for bird in birds]
        cells = []
        for crop in (False, True):
            answers = speciesid.load("birds-525", crop=crop).predict_many(frames)
            pairs = zip(answers, birds, strict=True)
            hits = sum(name_key(p.candidates[0].label) == name_key(b.parent.name) for p, b in pairs)
            cells.append(f"{hits / len(birds):.0%}")
        row(f"{share:.0%} of the frame's width", *cells)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
