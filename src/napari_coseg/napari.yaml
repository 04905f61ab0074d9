name: napari-coseg
display_name: Cosegmentation
categories: [Segmentation, Image Processing, IO]
contributions:
  commands:
    - id: napari-coseg.cosegment
      title: Cosegment two scans
      python_name: napari_coseg.gui.widget:CosegWidget
    - id: napari-coseg.label_tools
      title: Classify, denoise, disparity
      python_name: napari_coseg.gui.label_widget:LabelToolsWidget
    - id: napari-coseg.read
      title: Open a medical scan
      python_name: napari_coseg.gui.hooks:get_reader
    - id: napari-coseg.write
      title: Save on the source file's grid
      python_name: napari_coseg.gui.hooks:write
    - id: napari-coseg.phantom
      title: Make the synthetic brain pair
      python_name: napari_coseg.gui.hooks:phantom_sample
    - id: napari-coseg.cells
      title: Make the synthetic pair of cell images
      python_name: napari_coseg.gui.hooks:cells_sample
  widgets:
    - command: napari-coseg.cosegment
      display_name: Cosegment two scans
    - command: napari-coseg.label_tools
      display_name: Classify, denoise, disparity
  readers:
    # TIFF, Zarr and folders are left out: claiming them would break viewer.open for every user.
    - command: napari-coseg.read
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.mgz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.dicom", "*.ima"]
      accepts_directories: false
  writers:
    # napari's default is the writer that names the fewest types; "surface?" keeps that its own.
    - command: napari-coseg.write
      display_name: Labels on the source's grid
      layer_types: [labels, "surface?"]
      filename_extensions: [.nii.gz, .nii, .nrrd, .mha]
    - command: napari-coseg.write
      display_name: Image on the source's grid
      layer_types: [image, "surface?"]
      filename_extensions: [.nii.gz, .nii, .nrrd, .mha]
  sample_data:
    - command: napari-coseg.phantom
      key: brain_phantom
      display_name: Brain pair with a lesion (synthetic)
    - command: napari-coseg.cells
      key: cells
      display_name: Nuclei, treated and control (synthetic)
