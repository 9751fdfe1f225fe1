# "Neighbours Matter": AoA-I9-c5.
base: paper-updown-aia
decoder_type: aoa
aoa_encoder_layers: 6
aoa_heads: 8
