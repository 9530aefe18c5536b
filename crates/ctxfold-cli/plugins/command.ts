/** `ctxfold install` writes the full path here, since an agent's PATH need not have it. */
export const command: string = "ctxfold";
