// Ops that exist only in RulesTest.cpp. They use the words of SampBase.td that no real op does.

include "dialect/Samp/SampBase.td"

def Cols : Count<"The columns of the result", MaxColumns>;

let section = "tests" in {

def Take : Samp_Op<"take"> {
  let arguments = (ins In<AnyElements, VectorOrMatrix<R, Size<"n">>>:$table,
                       In<Ids, Vector<T>>:$slot);
  let results = (outs Out<Like<"table">, VectorOrMatrix<T, Size<"n">>>:$y);
}

def AddAt : Samp_Op<"add_at"> {
  let arguments = (ins In<Floats, Matrix<T, V>>:$x,
                       In<Ids, Matrix<T, Size<"n">, most = 4096>>:$ids,
                       In<Floats, Matrix<T, Size<"n">>>:$values);
  let results = (outs Out<Like<"x">, Matrix<T, V>>:$y);
}

def Unpack : Samp_Op<"unpack"> {
  let arguments = (ins In<Only<i32>, Matrix<T, Words<Size<"cols">>>>:$words, Cols:$cols);
  let results = (outs Out<Only<i1>, Matrix<T, Size<"cols">>>:$bits);
}

def Ranged : Samp_Op<"ranged"> {
  let arguments = (ins In<Floats, Matrix<T, V>>:$x,
                       OptionalIn<Ids, Vector<T>>:$lengths,
                       Count<"How many", MaxK, atMost = "V", unless = "lengths">:$k);
  let results = (outs Out<Like<"x">, Matrix<T, Size<"k">>>:$best);
}

def Drafted : Samp_Op<"drafted", [AttrSizedOperandSegments]> {
  let arguments = (ins
    In<Floats, Matrix<T, V>>:$logits,
    OptionalIn<Floats, Matrix<T, Vocabulary<"W">, within = "V">>:$probs,
    OptionalIn<Floats, Matrix<T, Vocabulary<"W">, within = "V">, excludes = "probs">:$scores);
  let results = (outs IndexOut<i32, Vector<T>>:$tokens);
}

} // section
