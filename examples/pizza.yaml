pizza:
  size:
    description: size of the pizza
    values: [small, medium, large]
  topping: topping on the pizza
  time: time of the delivery
