"""What an accumulator holds: immutable tables of counts, and the labels that they refer to."""
