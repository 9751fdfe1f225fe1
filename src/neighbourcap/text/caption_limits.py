"""How much caption text one photo may bring, whichever way it comes in."""

MAX_CAPTION_CHARACTERS = 10_000
MAX_CAPTIONS_PER_PHOTO = 1_000
