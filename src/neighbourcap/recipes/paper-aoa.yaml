# "Neighbours Matter": AoA-base, with the refining encoder of AoANet.
base: paper-updown
decoder_type: aoa
aoa_encoder_layers: 6
aoa_heads: 8
