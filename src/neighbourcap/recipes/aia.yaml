# The model of "Neighbours Matter" at a size for a CPU: a small AiA refiner before an UpDown decoder.
base: default
refiner: aia
decoder_type: updown
node_size: 256
hidden_size: 320
