"""Dice and IoU of segmented images, case by case."""
