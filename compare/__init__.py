from compare.scoring import Score, score
