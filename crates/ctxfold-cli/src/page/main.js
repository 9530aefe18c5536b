// Starting the page.

showOverview();
if (folds.length > 0) startFolds();
startSearch();
startCharts();
startKeys();
