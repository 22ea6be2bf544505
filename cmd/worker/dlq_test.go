package main

// decisionsAtOnce is how many decisions a worker takes for a target beyond those that it runs.
const decisionsAtOnce = 32
