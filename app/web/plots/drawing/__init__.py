"""The parts that plots are drawn from: `svg` shapes, `axes`, the `palette` and `text_layout`."""
