day=$1
streamf1 score "s3://bucket/payments/day=$day" --score risk --threshold 0.5 --group-by country \
    --save "s3://bucket/states/$day.f1" --fail-under binary=0.6 --each-group
