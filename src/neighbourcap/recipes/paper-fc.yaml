# "Neighbours Matter": FC-base, which reads the mean region.
base: paper-updown
decoder_type: fc
node_size: null
