"""From a photo to its caption: the reader, the writers and the text stage."""
