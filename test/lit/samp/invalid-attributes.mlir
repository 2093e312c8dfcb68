// RUN: samp-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{this build reads samp.version up to 1, but got 2}}
module attributes {samp.version = 2} {}

// -----

// expected-error @+1 {{this build reads samp.version up to 1, but got 0}}
module attributes {samp.version = 0} {}

// -----

// expected-error @+1 {{this build reads samp.version up to 1, but got "1"}}
module attributes {samp.version = "1"} {}

// -----

// expected-error @+1 {{unknown attribute "samp.colour"}}
module attributes {samp.colour} {}

// -----

// expected-error @+1 {{unknown attribute "samp.nane"}}
func.func private @misspelt(tensor<4xf32> {samp.nane = "x"})

// -----

// expected-error @+1 {{expected samp.name to be a non-empty string, but got ""}}
func.func private @empty(tensor<4xf32> {samp.name = ""})

// -----

// expected-error @+1 {{expected samp.name to be a non-empty string, but got 3}}
func.func private @number() -> (tensor<4xf32> {samp.name = 3})
