AVERAGED = ["f1_score", "fbeta_score", "precision_score", "recall_score", "jaccard_score"]
AVERAGED += ["precision_recall_fscore_support"]
OF_ANY_ROWS = [*AVERAGED, "classification_report", "multilabel_confusion_matrix", "accuracy_score"]
FUNCTIONS = [*OF_ANY_ROWS, "confusion_matrix", "balanced_accuracy_score", "matthews_corrcoef", "cohen_kappa_score"]
