# "Neighbours Matter": FC-I9-c5.
base: paper-updown-aia
decoder_type: fc
