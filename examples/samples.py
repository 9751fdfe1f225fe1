"""Caption photos that come with scikit-image, which are in the public domain or under CC0."""

from importlib.metadata import distribution

import neighbourcap

NAMES = ("astronaut.png", "camera.png", "chelsea.png", "rocket.jpg")


def main() -> None:
    photos = [distribution("scikit-image").locate_file(f"skimage/data/{name}") for name in NAMES]
    for photo, (result,) in zip(photos, neighbourcap.pipeline()(photos, return_confidence=True), strict=True):
        print(f"{photo}\n    {result['generated_text']} (confidence {result['confidence']:.0%})")


if __name__ == "__main__":
    main()
